// Where a lane's work runs: in a oneTBB arena, on a pool thread or on a oneTBB worker. Any thread.
//
// oneTBB's workers are shared by the whole process, so the pool never depends on them. It always
// wakes a thread of its own, which may offer the work to a worker, and does the work itself if no
// worker accepts. This also means that workers are started from a thread with ordinary settings.
//
// A worker spins after its last task, so a trickle of jobs stays on the pool thread. Work is
// offered when another pool thread is already working, or when it has lasted for milliseconds.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>

#include "tickloop/detail/pool/arena.hpp"
#include "tickloop/time.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop::detail {

class LaneArena {
 public:
  /// Returns true when finished, or stops and returns false if work remains after the given time.
  using Work = std::function<bool(Duration)>;

  /// `work` must not throw. Only the CPU lane uses workers. `app_arena` may be null.
  LaneArena(Work work, PoolLane lane, std::size_t own_threads, const PoolOptions& options,
            std::unique_ptr<Arena> app_arena = nullptr);

  /// Called on a new pool thread. Runs `life`, in which the thread sleeps and works, inside the
  /// lane's private arena. Entering the arena for each job would cost more than a short job.
  void live_in(const std::function<void()>& life) noexcept;
  /// Called on a pool thread. Runs the work once, here or on a worker, but never on a loop's
  /// thread. `keep_alive` keeps this object alive for a worker.
  void run(const std::shared_ptr<void>& keep_alive) noexcept;
  /// Waits briefly for the tasks that oneTBB still has.
  void stop() noexcept;
  /// As `LaneView::last_wait_for_arena`.
  std::pair<TimePoint, TimePoint> last_wait() const noexcept {
    return {wait_began_.load(std::memory_order_relaxed),
            wait_ended_.load(std::memory_order_relaxed)};
  }

 private:
  bool hand_to_worker(std::unique_lock<std::mutex>& lock, const std::shared_ptr<void>& keep_alive);
  void take_offer() noexcept;
  Duration time_before_offer() const noexcept;
  bool run_here(Duration limit) noexcept;
  bool do_work(Duration limit) noexcept;

  const Work work_;
  const PoolLane lane_;
  const std::size_t own_threads_;
  const std::function<void(PoolLane)> on_thread_start_;
  const std::unique_ptr<Arena> app_arena_;

  std::atomic<TimePoint> wait_began_{};
  std::atomic<TimePoint> wait_ended_{};

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Created by the first pool thread.
  std::unique_ptr<Arena> own_arena_;
  /// Where work is offered to workers, or null.
  Arena* shared_arena_ = nullptr;
  std::size_t own_threads_at_work_ = 0;
  std::size_t tasks_enqueued_ = 0;
  /// Offers in a row that no worker has taken.
  int declined_ = 0;
  /// Offers that no worker has accepted, and accepted offers that the offering thread has not seen.
  std::size_t offers_ = 0;
  std::size_t taken_ = 0;
  /// Tasks enqueued in oneTBB: those not yet started, and those doing the work.
  std::size_t tasks_queued_ = 0;
  std::size_t tasks_running_ = 0;
  /// Atomic because it also orders the start of a task, which oneTBB is not trusted to do.
  std::atomic<bool> used_workers_{false};
  /// Set while oneTBB has a task.
  std::shared_ptr<void> keep_alive_;
};

}  // namespace tickloop::detail
