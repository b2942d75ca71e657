// A queue of jobs and the threads that drain it: the file lane, or the CPU lane. Any thread.
//
// A "drainer" is a task that runs queued jobs one after another. It is "searching" unless it is
// inside a job. A thread that sees a job queued while no drainer is searching starts another
// drainer, so a job does not wait behind another while a thread is free.
//
// The file lane has far more threads than cores, and they help only while jobs block. So a drainer
// whose jobs have been short, such as reads from the page cache, still counts as searching inside a
// job. In case such a job blocks after all, a guard thread checks the drainers every millisecond.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/atomics.hpp"
#include "pool/lane_arena.hpp"
#include "pool/own_threads.hpp"
#include "pool/ready_jobs.hpp"

namespace tickloop::detail {

class JobLane final : public LaneView, public std::enable_shared_from_this<JobLane> {
 public:
  /// At most `limit` jobs run at once. `app_arena` may be null.
  JobLane(PoolLane kind, std::size_t limit, const PoolOptions& options,
          std::unique_ptr<Arena> app_arena = nullptr);

  /// Every job is handed back to its loop, with an error if no thread can be started.
  void submit(PoolJob& job) noexcept;
  /// Removes `job` from the queue, and returns whether it was still queued.
  bool withdraw(PoolJob& job) noexcept;
  void stop() noexcept;

  std::vector<Site> running_jobs() const override;
  std::pair<TimePoint, TimePoint> last_wait_for_arena() const noexcept override {
    return arena_.last_wait();
  }
  std::size_t limit() const noexcept { return limit_; }

 private:
  static constexpr std::uint64_t one_searching = 1;
  static constexpr std::uint64_t one_drainer = std::uint64_t{1} << 32;

  struct Drainer : Link {
    enum class State : std::uint8_t {
      searching,
      in_short_job,  ///< Still counts as searching.
      in_job,
    };

    std::atomic<Site> running;
    std::atomic<State> state{State::searching};
    /// Whether the drainer has taken a job since the guard's last check. Guarded by `ready_mutex_`.
    bool has_moved = false;
    /// Only the drainer's own thread uses the remaining fields.
    std::size_t short_jobs_in_a_row = 0;
    std::size_t jobs_behind = 0;
    /// The duration and end time of the last job, in cycles.
    std::int64_t last_length = 0;
    std::int64_t last_end = 0;
    /// The thread's `count_sleeps` at the last check.
    std::optional<long> sleeps;
  };

  bool reserve_drainer() noexcept;
  void add_drainer() noexcept;
  void serve() noexcept;
  bool drain(Duration limit) noexcept;
  void run(PoolJob& job, Drainer& drainer) noexcept;
  PoolJob* pop(Drainer& drainer) noexcept;
  void take_incoming() noexcept;
  bool has_jobs() const noexcept;
  void look_for_blocking(Drainer& drainer, std::int64_t length) noexcept;
  void let_loop_get_ahead() noexcept;
  void stop_searching() noexcept;
  bool has_guard() noexcept;
  void guard() noexcept;

  const PoolLane kind_;
  const std::size_t limit_;
  /// Once there are this many drainers, short jobs do not start more.
  const std::size_t enough_drainers_;
  LaneArena arena_;
  OwnThreads threads_;
  OwnThreads guard_thread_;

  // These four are sequentially consistent: a submitter writes `incoming_` and reads `drainers_`,
  // a drainer that stops searching does the reverse, and one of them must see the other.

  /// Counts drainers in the high half, and those that are searching in the low half.
  alignas(cache_line) std::atomic<std::uint64_t> drainers_{0};
  /// New jobs, newest first. A loop never takes a lock to submit to a lane that is awake.
  alignas(cache_line) std::atomic<PoolJob*> incoming_{nullptr};
  /// False only if `ready_` is empty.
  alignas(cache_line) std::atomic<bool> has_ready_{false};
  /// True if a job in `incoming_` has a priority other than the default.
  std::atomic<bool> has_other_priority_{false};

  mutable std::mutex ready_mutex_;
  /// Jobs that have been moved out of `incoming_`.
  ReadyJobs ready_;
  /// The drainers that have begun.
  List<Drainer> at_work_;
  bool is_guarded_ = false;
  /// The cycle count when a drainer last had a streak of short jobs.
  std::int64_t short_at_ = 0;
  /// Until this cycle count no job is expected to be short, since a job has blocked recently.
  std::atomic<std::int64_t> wary_until_{0};
};

}  // namespace tickloop::detail
