// What an `Io` is: a loop's jobs on a pool. Files and networks share it, so that they can outlive
// the `Io` and say so. Loop thread only.
#pragma once

#include <memory>
#include <string>

#include "pool/lanes.hpp"
#include "tickloop/detail/descriptor.hpp"
#include "tickloop/detail/pool_job.hpp"
#include "tickloop/io.hpp"

namespace tickloop::detail {

/// Something that cannot go on without its `Io`.
class IoDependent : public Link {
 public:
  virtual void on_io_closed() noexcept = 0;

 protected:
  ~IoDependent() = default;
};

class IoCore final : public Hold, public Alarm {
 public:
  IoCore(Engine& engine, std::shared_ptr<Lanes> lanes, IoOptions options);
  ~IoCore() { close(); }

  /// A stop cancels the job while `promise` is pending.
  void submit(std::unique_ptr<PoolJob> job, PoolLane lane, State* promise,
              const std::stop_token& stop, Site site);

  /// Starts a job on the file lane, unless `known_error` says why it would fail.
  template <class Job>
  Promise<typename Job::Result> start_file_job(std::unique_ptr<Job> job, int known_error,
                                               const std::stop_token& stop, Site site) {
    if (known_error != 0)
      return fail_later<typename Job::Result>(
          std::make_exception_ptr(os_error(known_error, job->describe())), site);
    auto promise = job->make_promise();
    submit(std::move(job), PoolLane::files, &Access::state(promise), stop, site);
    return promise;
  }

  /// Runs `task` as I/O at `time`. On the steady clock the timer lane holds it until then.
  /// It does not keep the loop running.
  void deliver_at(TimePoint time, TaskInit task, Site site);

  /// Cancels every job, and gives those that are running their grace.
  void close() noexcept;

  [[nodiscard]] std::string describe() const override { return "Io"; }
  void end_with_loop() noexcept override { close(); }
  /// Cancels every job, and waits for those that are running.
  void wind_down(TimePoint deadline) noexcept override;
  void set(TimePoint deadline) override { lanes_->timers->ring_at(bell_, deadline); }

  /// The loop. Throws `std::logic_error` once it or the `Io` is gone.
  [[nodiscard]] Engine& live_engine() const;

  List<IoDependent> dependents;

 private:
  void adopt(PoolJob& job, PoolLane lane, Site site);

  std::shared_ptr<Lanes> lanes_;
  IoOptions options_;
  Bell bell_;
  List<PoolJob::Entry> jobs_;
};

}  // namespace tickloop::detail
