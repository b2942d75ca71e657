// Tests a queue of your own in the lab. Try:
//   example-lab-queue stress --sweep --limit 200us --producers 3 --payload 200
//   example-lab-queue stress --subject all --rate 10k,100k,1M --html queue.html
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <tickloop/lab.hpp>

namespace tl = tickloop;

class LockedDeque {
 public:
  void push(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    arrived_.notify_one();
  }

  /// Waits for one task and runs it. The lab calls this again and again.
  void run() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [this] { return !tasks_.empty(); });
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::function<void()>> tasks_;
};

int main(int argc, char** argv) {
  return tl::lab::main(argc, argv, {.subjects = {tl::lab::subject<LockedDeque>("deque")}});
}
