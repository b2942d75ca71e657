#include "lab/stress/subjects.hpp"

#include <blockingconcurrentqueue.h>
#include <oneapi/tbb/concurrent_queue.h>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/atomics.hpp"
#include "peers/uv_loop.hpp"

namespace tickloop::lab {
namespace {

/// For the peers that have no way of their own to hold tasks of any type.
using Function = std::function<void()>;

class TickloopQueue {
 public:
  explicit TickloopQueue(const Setup& setup) : loop_(setup.loop), sender_(loop_.weak_sender()) {}

  bool push(auto task) { return sender_.try_post(task) == PostResult::accepted; }
  void run() {
    keep_running_ = loop_.sender();
    loop_.run();
  }
  /// The loop still finishes the work of other sources.
  void stop() { keep_running_ = {}; }

 private:
  Loop& loop_;
  Sender sender_;
  Sender keep_running_;
};

/// A vector under a mutex, which the consumer swaps out.
class SwappedVector {
 protected:
  /// Returns whether the consumer needs a signal.
  bool add(Function task) {
    const std::scoped_lock lock(mutex);
    incoming.push_back(std::move(task));
    return incoming.size() == 1;
  }

  void drain(std::unique_lock<std::mutex> lock) {
    running_.swap(incoming);
    lock.unlock();
    for (const Function& task : running_) task();
    running_.clear();
  }

  std::mutex mutex;
  std::vector<Function> incoming;

 private:
  std::vector<Function> running_;
};

class MutexQueue : SwappedVector {
 public:
  void push(Function task) {
    if (add(std::move(task))) arrived_.notify_one();
  }
  void run() {
    std::unique_lock lock(mutex);
    arrived_.wait(lock, [this] { return !incoming.empty(); });
    drain(std::move(lock));
  }

 private:
  std::condition_variable arrived_;
};

class LibuvQueue : SwappedVector {
 public:
  LibuvQueue() {
    async_.data = this;
    uv_async_init(loop_.get(), &async_, [](uv_async_t* async) {
      auto& self = *static_cast<LibuvQueue*>(async->data);
      self.drain(std::unique_lock(self.mutex));
    });
  }
  ~LibuvQueue() { loop_.close_handles(); }

  void push(Function task) {
    if (add(std::move(task))) uv_async_send(&async_);
  }
  void run() { loop_.run(); }
  void stop() { loop_.stop(); }

 private:
  peers::UvLoop loop_;
  uv_async_t async_{};
};

class AsioQueue {
 public:
  void push(auto task) { asio::post(context_, task); }
  void run() {
    context_.restart();
    context_.run();
  }
  void stop() { context_.stop(); }

 private:
  asio::io_context context_{1};
  asio::executor_work_guard<asio::io_context::executor_type> guard_{context_.get_executor()};
};

class TbbQueue {
 public:
  void push(Function task) { queue_.push(std::move(task)); }
  void run() {
    Function task;
    queue_.pop(task);
    task();
  }

 private:
  tbb::concurrent_bounded_queue<Function> queue_;
};

class MoodycamelQueue {
 public:
  bool push(Function task) { return queue_.enqueue(std::move(task)); }
  void run() {
    const std::size_t count = queue_.wait_dequeue_bulk(consumer_, batch_.begin(), batch_.size());
    for (Function& task : std::span(batch_).first(count)) std::exchange(task, nullptr)();
  }

 private:
  moodycamel::BlockingConcurrentQueue<Function> queue_;
  moodycamel::ConsumerToken consumer_{queue_};
  std::array<Function, 64> batch_;
};

class FloorQueue {
 public:
  explicit FloorQueue(const Setup& setup) : ring_(setup.capacity * 2) {}

  void push(Function task) {
    const std::uint32_t place = written_.load();
    ring_[place] = std::move(task);
    written_.store(after(place));
    tickloop::detail::futex_wake(written_, 1);
  }
  void run() {
    while (written_.load() == read_)
      tickloop::detail::futex_wait(written_, read_, tickloop::detail::never);
    ring_[std::exchange(read_, after(read_))]();
  }

 private:
  [[nodiscard]] std::uint32_t after(std::uint32_t place) const {
    return place + 1 == ring_.size() ? 0 : place + 1;
  }

  std::vector<Function> ring_;
  std::atomic<std::uint32_t> written_{0};
  std::uint32_t read_ = 0;
};

}  // namespace

std::vector<Subject> built_in_subjects() {
  return {subject<TickloopQueue>("tickloop"), subject<LibuvQueue>("libuv"),
          subject<AsioQueue>("asio"),         subject<MutexQueue>("mutex"),
          subject<TbbQueue>("tbb"),           subject<MoodycamelQueue>("moodycamel")};
}

Subject floor_subject() { return subject<FloorQueue>("floor"); }

}  // namespace tickloop::lab
