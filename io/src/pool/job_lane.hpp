// A queue of jobs and the threads that drain it: the file lane, or the CPU lane. Any thread.
//
// A drainer is "searching" unless it is inside a job. Whoever sees a job queued while nobody
// searches starts another drainer, so a job never waits behind another while a thread is free,
// and a stream of short jobs is carried by one thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/atomics.hpp"
#include "pool/lane_arena.hpp"
#include "pool/own_threads.hpp"
#include "pool/pool_job.hpp"

namespace tickloop::detail {

class JobLane final : public LaneView, public std::enable_shared_from_this<JobLane> {
 public:
  /// At most `limit` jobs run at once. `host_arena` may be null.
  JobLane(PoolLane kind, std::size_t limit, std::unique_ptr<Arena> host_arena);

  /// Every job is handed back to its loop, with an error if no thread can be had.
  void submit(PoolJob& job) noexcept;
  /// Takes `job` out again, and says whether it was still queued.
  bool withdraw(PoolJob& job) noexcept;
  void stop() noexcept;

  std::vector<Site> running_jobs() const override;
  std::size_t limit() const noexcept { return limit_; }

 private:
  static constexpr std::uint64_t one_searching = 1;
  static constexpr std::uint64_t one_drainer = std::uint64_t{1} << 32;

  struct Drainer : Link {
    std::atomic<Site> running;
  };

  bool reserve_drainer() noexcept;
  void add_drainer() noexcept;
  void serve() noexcept;
  bool drain(Duration limit) noexcept;
  void run(PoolJob& job, Drainer& drainer) noexcept;
  PoolJob* pop() noexcept;
  void take_incoming() noexcept;
  bool has_jobs() const noexcept;

  const PoolLane kind_;
  const std::size_t limit_;
  LaneArena arena_;
  OwnThreads threads_;

  // These three are sequentially consistent: a submitter writes `incoming_` and reads `drainers_`,
  // a drainer that stops searching does the reverse, and one of them must see the other.

  /// Counts drainers in the high half, and those that are searching in the low half.
  alignas(cache_line) std::atomic<std::uint64_t> drainers_{0};
  /// New jobs, newest first. A loop never takes a lock to submit to a lane that is awake.
  alignas(cache_line) std::atomic<PoolJob*> incoming_{nullptr};
  /// False only if `ready_` is empty.
  alignas(cache_line) std::atomic<bool> has_ready_{false};
  /// Older jobs, oldest first.
  List<PoolJob, JobLane> ready_;
  /// The drainers that have begun, under the same mutex.
  List<Drainer> at_work_;
  mutable std::mutex ready_mutex_;
};

}  // namespace tickloop::detail
