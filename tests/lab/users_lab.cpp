// A user's program on the lab, with queues and workloads that are good and bad.
#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <tickloop/lab.hpp>

namespace lab = tickloop::lab;

namespace {

using Function = std::function<void()>;

/// Blocks `push` at `room` tasks, and `run` below `batch`.
class Blocking {
 public:
  explicit Blocking(std::size_t room = SIZE_MAX, std::size_t batch = 1)
      : room_(room), batch_(batch) {}

  void push(Function task) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return tasks_.size() < room_; });
    tasks_.push_back(std::move(task));
    changed_.notify_all();
  }

  std::deque<Function> take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return tasks_.size() >= batch_; });
    changed_.notify_all();
    return std::exchange(tasks_, {});
  }

  void run() {
    for (const Function& task : take()) task();
  }

 private:
  std::size_t room_;
  std::size_t batch_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Function> tasks_;
};

template <class Task>
struct Ring : Blocking {
  explicit Ring(const lab::Setup& /*setup*/) : Blocking(1) {
    std::printf("tasks of %zu bytes\n", sizeof(Task));
  }
};

struct Batching : Blocking {
  Batching() : Blocking(SIZE_MAX, 7) {}
};

/// Takes 2 ms over each item, the lab's own too.
struct Slow : Blocking {
  void run() {
    for (const Function& task : take()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      task();
    }
  }
};

template <int Copies>
struct TenthHas : Blocking {
  void push(const Function& task) {
    for (int left = ++count % 10 == 0 ? Copies : 1; left > 0; --left) Blocking::push(task);
  }

  int count = 0;
};

struct Swapping : Batching {
  void run() {
    std::deque<Function> tasks = take();
    std::swap(tasks[0], tasks[1]);
    for (const Function& task : tasks) task();
  }
};

struct Inline : Blocking {
  static void push(const Function& task) { task(); }
};

struct Endless : Blocking {
  [[noreturn]] void run() {
    while (true) Blocking::run();
  }
};

struct alignas(64) Words {
  std::array<std::uint64_t, 8> each;
};

Words make_words(std::uint64_t number) {
  Words words{};
  words.each.fill(number);
  return words;
}

void check_words(const Words& words) {
  if (words.each != make_words(words.each[0]).each) throw std::runtime_error("a torn message");
}

}  // namespace

int main(int argc, char** argv) {
  return lab::main(
      argc, argv,
      {{lab::subject<Ring>("ring"), lab::subject<Batching>("batching"),
        lab::subject<TenthHas<0>>("losing"), lab::subject<TenthHas<2>>("doubling"),
        lab::subject<Swapping>("swapping"), lab::subject<Inline>("inline"),
        lab::subject<Endless>("endless"), lab::subject<Slow>("slow")},
       {lab::workload("checked", make_words, check_words),
        lab::workload("slow", [] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }),
        lab::workload("throwing", [] { throw std::runtime_error("out of stock"); })}});
}
