// A queue of jobs and the oneTBB tasks that drain it: the file lane, or the CPU lane. Any thread.
//
// A drainer is "searching" unless it is inside a job. Whoever sees a job queued while nobody
// searches starts another drainer, so a job never waits behind another while a thread is free,
// and a stream of short jobs is carried by one task.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "pool/own_threads.hpp"
#include "tickloop/detail/arena.hpp"
#include "tickloop/detail/pool_job.hpp"
#include "tickloop/detail/sync.hpp"

namespace tickloop::detail {

class JobLane : public std::enable_shared_from_this<JobLane> {
 public:
  /// At most `limit` jobs run at once. They run on the workers of `shared_arena` if there is one
  /// and oneTBB has workers, and otherwise on up to `own_threads` threads of the pool's.
  JobLane(const char* name, std::size_t limit, std::size_t own_threads,
          std::unique_ptr<SharedArena> shared_arena);

  /// Every job is handed back to its loop, with an error if no thread can be had.
  void submit(PoolJob& job) noexcept;
  void stop() noexcept;

  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }

 private:
  static constexpr std::uint64_t one_searching = 1;
  static constexpr std::uint64_t one_drainer = std::uint64_t{1} << 32;

  bool enlist_drainer() noexcept;
  void add_drainer() noexcept;
  void enqueue_drainer();
  void drain() noexcept;
  void run_all(bool may_pause) noexcept;
  void run(PoolJob& job) noexcept;
  PoolJob* pop() noexcept;
  [[nodiscard]] bool has_jobs() const noexcept;

  const std::size_t limit_;
  std::unique_ptr<SharedArena> shared_arena_;
  OwnThreads threads_;

  /// Keeps the lane alive while oneTBB holds tasks that point to it.
  std::mutex tasks_mutex_;
  std::shared_ptr<JobLane> self_;
  std::size_t tasks_ = 0;

  // These three are sequentially consistent: a submitter writes `incoming_` and reads `drainers_`,
  // a drainer that stops searching does the reverse, and one of them must see the other.

  /// Counts drainers in the high half, and those that are searching in the low half.
  alignas(cache_line) std::atomic<std::uint64_t> drainers_{0};
  /// New jobs, newest first. A loop never takes a lock to submit to a lane that is awake.
  alignas(cache_line) std::atomic<PoolJob*> incoming_{nullptr};
  /// Older jobs, oldest first. Changed under `ready_mutex_`.
  alignas(cache_line) std::atomic<PoolJob*> ready_{nullptr};
  std::mutex ready_mutex_;
};

}  // namespace tickloop::detail
