// The implementation of `Io`: a loop's jobs on a pool. Files and networks share this object, so
// that they can outlive the `Io` and report that it was destroyed. Loop thread only.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "pool/lanes.hpp"
#include "pool/pool_job.hpp"
#include "pool/writes.hpp"

namespace tickloop::detail {

/// An object that stops working when its `Io` closes.
class IoDependent : public Link {
 public:
  virtual void on_io_closed() noexcept = 0;
  /// Called before `on_io_closed`, and also in `exit`, where no user code may run.
  virtual void on_teardown() noexcept {}

 protected:
  ~IoDependent() = default;
};

class IoCore final : public LoopResource, public Alarm {
 public:
  IoCore(std::shared_ptr<Lanes> lanes, Duration grace);
  ~IoCore() { close(); }

  /// The caller must have checked `is_cancelled`. `result` is null for a job that calls a callback.
  void submit(std::unique_ptr<PoolJob> job, PoolLane lane, PromiseState* result,
              const std::stop_token& stop, Site site);

  /// Starts a job on the file lane. If `known_error` is not 0, rejects with that error instead.
  template <class Job>
  Promise<typename Job::Result> start_file_job(std::unique_ptr<Job> job, int known_error,
                                               const std::stop_token& stop, Site site) {
    check_thread();
    if (static_cast<PoolJob&>(*job).writes() ? stop.stop_requested() : is_cancelled(stop))
      return cancelled_wait<typename Job::Result>([&] { return job->describe(); });
    if (known_error != 0) {
      const std::exception_ptr error = failure_of(known_error, [&] { return job->describe(); });
      if constexpr (std::is_void_v<typename Job::Result>) {
        return refuse_write(error, site);
      } else {
        return fail_later<typename Job::Result>(error, site);
      }
    }
    auto promise = new_promise<typename Job::Result>();
    submit(std::move(job), PoolLane::files, &Access::state(promise), stop, site);
    return promise;
  }

  /// Runs `task` as I/O at `time`. On the steady clock the timer lane holds the task until then.
  /// The task does not keep the loop alive.
  void deliver_at(TimePoint time, TaskInit task, Site site);

  /// Finishes the writes, cancels every other job, and waits for those that are running.
  void close() noexcept;

  std::string describe() const override { return "Io"; }
  void on_loop_destroyed() noexcept override { close(); }
  bool end_borrowing_work(std::optional<TimePoint> deadline) noexcept override;
  void on_shutdown() noexcept override { end_borrowing_work(TimePoint()); }
  void finish_writes(Teardown& teardown) noexcept override;
  bool set(TimePoint deadline, TimePoint now) noexcept override;

  /// Throws `std::logic_error` on another thread, or once the `Io` or its loop is destroyed.
  void check_usable() const;

  JobLane& lane(PoolLane kind, bool looks_up_a_name) const noexcept {
    return *(kind == PoolLane::cpu ? lanes_->cpu : looks_up_a_name ? lanes_->names : lanes_->files);
  }
  /// False in a child of `fork`, where the pool's threads do not exist and its locks may be held.
  bool has_threads() const noexcept { return !lanes_->forked(); }

  List<IoDependent> dependents;
  Writes writes;
  /// The jobs that are not writes, oldest first.
  List<PoolJob, IoCore> jobs;
  /// The loop's `StandardStreams`, or null.
  std::shared_ptr<void> standard_streams;
  /// The lookups that are under way, by name.
  std::map<std::string, PoolJob*> lookups;
  /// The buffer into which this `Io`'s UDP sockets receive their batches.
  std::shared_ptr<void> datagram_room;
  /// The inotify instance of its path watches, or null.
  std::shared_ptr<void> inotify;

 private:
  /// Cancels `jobs`, and moves those that still exist afterwards to `cancelled`.
  void cancel_jobs(List<PoolJob, IoCore>& cancelled) noexcept;
  void report_unfinished_writes() const noexcept;
  /// The grace period counts from `start`.
  bool end_jobs(TimePoint start, std::optional<TimePoint> deadline) noexcept;

  std::shared_ptr<Lanes> lanes_;
  Duration grace_;
  /// When a write last finished during the teardown, or `never` before the teardown.
  TimePoint progressed_at_ = never;
  TimePoint alarm_time_ = never;
  TimerLane::Signal signal_;
};

}  // namespace tickloop::detail
