// Threads that the pool owns: they sleep until woken. Any thread.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/atomics.hpp"

namespace tickloop::detail {

class LaneArena;

class OwnThreads {
 public:
  /// The threads live in `home`.
  OwnThreads(const char* name, std::size_t limit, std::function<void()> work, LaneArena& home);

  /// Has one thread do the work, and starts one if none is idle and the limit allows. A new
  /// thread shares `keep_alive`, which must keep this alive. Throws only if there is no thread at
  /// all.
  void wake(const std::shared_ptr<void>& keep_alive);

  /// Joins the threads. One that is stuck in its work is left to end by itself.
  void stop() noexcept;

 private:
  struct Worker {
    std::thread thread;
    bool working = false;
    /// A futex: 1 while it is in `idle_`.
    Atomic<std::uint32_t> asleep{0};
  };

  static void wake_worker(Worker& worker) noexcept;
  void add_thread(const std::shared_ptr<void>& keep_alive);
  void serve(Worker& worker);

  const char* name_;
  std::size_t limit_;
  std::function<void()> work_;
  LaneArena& home_;

  std::mutex mutex_;
  std::condition_variable rested_;
  std::deque<Worker> workers_;
  /// The last to have worked is woken first, since its memory is still in the caches.
  std::vector<Worker*> idle_;
  std::size_t busy_ = 0;
  std::size_t requests_ = 0;
  bool stopping_ = false;
};

}  // namespace tickloop::detail
