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
  /// The threads run inside the arena `home`.
  OwnThreads(const char* name, std::size_t limit, std::function<void()> work, LaneArena& home);

  /// Wakes one thread to do the work, or starts one if none is idle and the limit allows. A new
  /// thread holds `keep_alive`, which must keep this object alive. Throws only if there is no
  /// thread at all.
  void wake(const std::shared_ptr<void>& keep_alive);

  /// Joins the threads, but detaches any that is stuck in its work.
  void stop() noexcept;

 private:
  struct Worker {
    std::thread thread;
    bool working = false;
    /// A futex word: 1 while the worker is in `idle_`.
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
  /// The thread that worked last is woken first, since its memory is still in the caches.
  std::vector<Worker*> idle_;
  std::size_t busy_ = 0;
  std::size_t requests_ = 0;
  bool stopping_ = false;
};

}  // namespace tickloop::detail
