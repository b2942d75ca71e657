#include "pool/io_core.hpp"

namespace tickloop::detail {
namespace {

TimePoint real_time() noexcept { return std::chrono::steady_clock::now(); }

/// A task that the timer lane holds until its time.
class Arrival final : public PoolJob {
 public:
  Arrival(TaskInit task, Site site) { task.fill(task_, site); }
  ~Arrival() override {
    if (!settled_) task_.destroy();
  }

  std::string describe() const override { return "a message in flight"; }

 private:
  void work() override {}
  void settle(const std::exception_ptr& reason) override {
    settled_ = true;
    reason ? task_.destroy() : task_.run();
  }

  TaskSlot task_{};
  bool settled_ = false;
};

}  // namespace

IoCore::IoCore(std::shared_ptr<Lanes> lanes, Duration grace)
    : lanes_(std::move(lanes)), grace_(Delay(grace).length()) {
  attach(Site(), false);
  offer_to_loop();
}

void IoCore::check_usable() const {
  if (!attached()) misuse("this Io, or its Loop, has been destroyed");
  check_thread();
}

void IoCore::submit(std::unique_ptr<PoolJob> job, PoolLane lane, PromiseState* result,
                    const std::stop_token& stop, Site site) {
  job->attach_to(*this, lane, result, stop, site);
  job.release()->remove_prerequisite();
}

void IoCore::deliver_at(TimePoint time, TaskInit task, Site site) {
  check_usable();
  if (clock_is_simulated()) {
    run_as_io_at(time, task, site);
    return;
  }
  auto arrival = std::make_unique<Arrival>(task, site);
  arrival->attach_to(*this, PoolLane::timers, nullptr, {}, site);
  arrival->begin(PoolLane::timers, nullptr);
  arrival->set_referenced(false);
  lanes_->timers->hand_back_at(*arrival, time);
  static_cast<void>(arrival.release());  // NOLINT(bugprone-unused-return-value): the lane has it
}

bool IoCore::set(TimePoint deadline, TimePoint now) noexcept {
  // Keep an earlier alarm: it costs one needless check, and moving it would cost a system call.
  if (now < alarm_time_ && alarm_time_ <= deadline) return true;
  try {
    lanes_->timers->signal_at(signal_, deadline);
  } catch (const std::exception&) {
    return false;
  }
  alarm_time_ = deadline;
  return true;
}

void IoCore::close() noexcept {
  if (!Alarm::linked()) return;
  const TimePoint start = real_time();
  List<PoolJob, IoCore> cancelled;
  cancel_jobs(cancelled);
  jobs.splice(cancelled);
  Alarm::unlink();
  tear_down_for_io(grace_);
  if (has_threads()) report_unfinished_writes();
  detach();
  standard_streams = {};
  if (!lanes_->forked()) lanes_->timers->forget(signal_);
  end_jobs(start, std::nullopt);
  lanes_.reset();
}

// Cancels the newest first, so that no waiting job is sent to its lane only to be cancelled.
void IoCore::cancel_jobs(List<PoolJob, IoCore>& cancelled) noexcept {
  List<PoolJob, IoCore> left;
  while (!jobs.empty()) left.push_front(jobs.pop_front());
  while (!left.empty()) {
    PoolJob& job = left.pop_front();
    cancelled.push_front(job);
    job.cancel();
  }
}

void IoCore::finish_writes(Teardown& teardown) noexcept {
  const bool process_ends = Alarm::linked();
  if (process_ends && teardown.of != Teardown::Of::loop) return;
  if (progressed_at_ == never && process_ends) {
    teardown.deadline = std::min(teardown.deadline, later(teardown.began, grace_));
    // Cancelling a job would destroy the user's callable and arguments, when static objects may
    // already be destroyed.
    if (has_threads()) jobs.for_each([](PoolJob& job) { job.step_aside(); });
  }
  if ((has_threads() && writes.advance()) || progressed_at_ == never) {
    progressed_at_ = teardown.now;
    teardown.note_progress();
  }
  dependents.for_each([](IoDependent& each) { each.on_teardown(); });
  while (!process_ends && !dependents.empty()) dependents.pop_front().on_io_closed();
  if (!has_threads() || !writes.one_is_out()) return teardown.ask_again(*this);
  if (teardown.now <
      (teardown.deadline != never ? teardown.deadline : progressed_at_ + writes.patience()))
    return teardown.wait_for(*this);
  if (process_ends) report_unfinished_writes();
}

void IoCore::report_unfinished_writes() const noexcept {
  Losses losses;
  writes.jobs.for_each([&](PoolJob& job) {
    if (!job.cancelled())
      losses.add(text_of(failure_of(ETIMEDOUT, [&] { return job.describe(); })));
  });
  losses.report();
}

bool IoCore::end_borrowing_work(std::optional<TimePoint> deadline) noexcept {
  if (deadline) return end_jobs(real_time(), deadline);
  close();
  return true;
}

bool IoCore::end_jobs(TimePoint start, std::optional<TimePoint> deadline) noexcept {
  const TimePoint for_cpu = deadline.value_or(later(start, grace_));
  const TimePoint for_files =
      for_cpu == never && !deadline ? start + cancelled_file_grace : for_cpu;

  List<PoolJob, IoCore> still_running;
  // Repeat, since destroying a job's callable or arguments may start another job.
  while (!jobs.empty() || !writes.jobs.empty()) {
    jobs.splice(writes.jobs);
    List<PoolJob, IoCore> cancelled;
    cancel_jobs(cancelled);
    while (!cancelled.empty()) {
      PoolJob& job = cancelled.front();
      if (job.wait_until(job.borrows() ? for_cpu : for_files) || !job.borrows() || !deadline) {
        job.abandon();
      } else {
        job.set_referenced(false);
        still_running.push_back(cancelled.pop_front());
      }
    }
  }
  jobs.splice(still_running);
  return jobs.empty();
}

}  // namespace tickloop::detail
