#include "monitor/watchdog.hpp"

#include <algorithm>

namespace tickloop::detail {
namespace {

using SteadyClock = std::chrono::steady_clock;

std::unique_ptr<StackNamer> make_namer(PublishedStats& stats) {
  std::unique_ptr<ThreadSamples> samples =
      stats.options.stacks ? stats.options.stacks->watch_this_thread() : nullptr;
  return samples ? std::make_unique<StackNamer>(stats, std::move(samples)) : nullptr;
}

}  // namespace

Watchdog::Watchdog(PublishedStats& stats)
    : stats_(stats),
      interval_(std::clamp<Duration>(stats.options.threshold / 4, 1ms, 1s)),
      next_publication_(stats.options.publish.empty() ? never : SteadyClock::now()),
      namer_(make_namer(stats)),
      thread_(start_thread("tickloop-watch", [this] { watch(); })) {}

Watchdog::~Watchdog() {
  // These threads do not exist in a child of `fork`, so not even `detach` may use their handles.
  if (getpid() != process_) {
    std::construct_at(&thread_);
    std::ignore = namer_.release();
    return;
  }
  stopping_.store(true, std::memory_order_relaxed);
  dormant_.unpark();
  between_looks_.unpark();
  thread_.join();
}

void Watchdog::add_report(Report report, Nanos from, Nanos until, Undelivered& undelivered) {
  if (!stats_.options.trace_on_stall.empty()) {
    trace_wanted_.store(true, std::memory_order_release);  // Partner: `write_requested_trace`.
    dormant_.unpark();
    between_looks_.unpark();
  }
  const bool ran_code = report.cause != Cause::os_not_running && from < until;
  // A report without a stack still queues behind earlier reports, to keep their order.
  if (namer_ && process_id() == process_ &&
      ((ran_code && to_nanos(sampled_at_.get()) >= from) || !namer_->is_idle()))
    return namer_->add(std::move(report), ran_code ? from : until, until, undelivered);
  stats_.add_report(std::move(report), undelivered);
}

void Watchdog::finish_reports() noexcept {
  if (namer_ && process_id() == process_) namer_->wait_until_idle();
}

void Watchdog::watch() {
  const PoolThread never_waits_for_room;
  const auto called = [this] {
    return stopping_.load(std::memory_order_relaxed) ||
           trace_wanted_.load(std::memory_order_relaxed);
  };
  // Waking the watchdog costs the loop a system call, so it stays active through short sleeps.
  const auto awake = [&] {
    return called() || (namer_ && !namer_->is_idle()) || !stats_.watchdogs_reports.empty() ||
           stats_.activity.get() != Activity::asleep || stats_.task_serial.get() != seen_.serial ||
           stats_.lanes_due.get() != no_time || SteadyClock::now() - seen_.since < 10ms;
  };
  while (!stopping_.load(std::memory_order_relaxed)) {
    bool is_suspect = false;
    log_failure_of([&] { is_suspect = look(); });
    deliver_reports();
    wake_loop_for_its_lanes();
    write_requested_trace();
    if (SteadyClock::now() >= next_publication_) publish();
    const Duration pause = is_suspect ? std::max<Duration>(interval_ / 4, 1ms) : interval_;
    between_looks_.park(called,
                        [&] { return std::min(SteadyClock::now() + pause, next_publication_); });
    dormant_.park(awake, [this] { return next_publication_; });
  }
  finish_reports();
  deliver_reports();
  write_requested_trace();
  if (next_publication_ != never) publish();
}

bool Watchdog::look() {
  const TimePoint now = SteadyClock::now();
  if (const std::uint64_t serial = stats_.task_serial.get(); serial != seen_.serial)
    seen_ = {.serial = serial, .since = now, .next_report = stats_.options.threshold};
  const std::uint64_t jobs_before =
      std::exchange(seen_.jobs, stats_.microtasks_in_checkpoint.get());

  const Activity activity = stats_.activity.get();
  const bool simulated = stats_.clock.simulated();
  const bool rests =
      activity == Activity::asleep || (activity == Activity::application && simulated);
  const TimePoint start =
      simulated
          ? seen_.since
          : TimePoint(Duration(std::max(stats_.task_start.get(), stats_.granted_until.get())));
  Duration length = rests ? Duration() : now - start;
  if (activity == Activity::application) length = std::min(length, longest_wait());

  const bool is_suspect = length > stats_.options.threshold / 4;
  // Also sample when work is overdue, since many short callbacks can cause a delay too.
  if (namer_ && (is_suspect || (!rests && !simulated && longest_wait() > interval_))) {
    sample_stack(now, length);
  } else if (std::exchange(is_sampling_, false)) {
    namer_->samples->withdraw();
  }
  if (!is_suspect) return false;
  if (activity != Activity::application) look_at_thread(now);
  // Finding the cause takes two looks.
  if (length > seen_.next_report && now != seen_.since && now != seen_.suspected)
    report_stall(now, length, seen_.jobs != jobs_before);
  return length < 8 * interval_;
}

void Watchdog::look_at_thread(TimePoint now) {
  const auto [state, faults] = stats_.usage.look();
  if (seen_.suspected == never) {
    seen_.suspected = now;
    seen_.first_cpu = stats_.usage.cpu_time();
    seen_.first_faults = faults;
  }
  seen_.faults = faults;
  ++seen_.states.at(static_cast<std::size_t>(state));
}

// The longer a stall has lasted, the fewer samples it gets.
void Watchdog::sample_stack(TimePoint now, Duration length) {
  if (is_sampling_ && now - sampled_at_.get() < length / 32) return;
  const Duration weight = std::exchange(is_sampling_, true) ? now - sampled_at_.get() : interval_;
  sampled_at_.set(now);
  namer_->samples->take(stats_.site.get(), weight.count());
}

void Watchdog::report_stall(TimePoint now, Duration length, bool chain_has_grown) {
  Report report = describe_stall(now, length, chain_has_grown);
  // A few looks that find the thread off its CPU prove little, so wait longer to blame the OS.
  if (report.cause == Cause::os_not_running && length <= 4 * seen_.next_report) return;
  if (stats_.task_serial.get() != seen_.serial) return;  // The stall has just ended.
  seen_.next_report = length + std::max<Duration>(length, 1s);
  // Simulated time stands still in a stall, and the doubling above is limit enough.
  if (!stats_.clock.simulated() && !stats_.reporter.admit(stats_.now(), length)) return;
  stats_.reported_length.set(length.count());
  stats_.reported_cause.set(report.cause);
  stats_.reported_serial.set(seen_.serial);
  add_report(std::move(report), to_nanos(now - length), to_nanos(SteadyClock::now()),
             stats_.watchdogs_reports);
}

Report Watchdog::describe_stall(TimePoint now, Duration length, bool chain_has_grown) const {
  const Account running = stats_.current();
  if (running.activity == Activity::housekeeping) return {.delay = length, .ongoing = true};
  Report report{
      .culprit = running.place(), .delay = length, .blamed = length, .count = 1, .ongoing = true};
  if (running.label != nullptr && !stats_.clock.simulated()) {
    const Duration labelled(stats_.now() - stats_.span_start.get());
    if (labelled > length / 2) {
      report.blamed = std::min(labelled, length);
    } else {
      report.culprit = Place{running.site, running.source};
    }
  }
  if (running.activity == Activity::application) {
    report.cause = Cause::host_not_stepping;
  } else if (running.activity != Activity::callback && chain_has_grown) {
    report.cause =
        running.activity == Activity::tick_chain ? Cause::tick_chain : Cause::microtask_chain;
    report.count = seen_.jobs;
  } else {
    report.cause = cause_in_callback(now);
  }
  if (report.cause == Cause::os_not_running) {
    report.culprit.reset();
  } else {
    report.chain = stats_.chain.read();
  }
  return report;
}

Cause Watchdog::cause_in_callback(TimePoint now) const noexcept {
  const Nanos wall = (now - seen_.suspected).count();
  const Nanos cpu = std::min(stats_.usage.cpu_time() - seen_.first_cpu, wall);
  const auto [runnable, in_call, in_fault] = seen_.states;
  // The sampled thread states show how the time off the CPU was spent.
  const Nanos asleep =
      std::min(scaled(wall, ratio(in_call + in_fault, runnable + in_call + in_fault)), wall - cpu);
  const Nanos asleep_in_faults = scaled(asleep, ratio(in_fault, in_call + in_fault));
  const LostTime lost{
      .blocked = asleep - asleep_in_faults,
      .preempted = wall - cpu - asleep,
      .faulting = asleep_in_faults + std::min(cpu, seen_.faults.time_since(seen_.first_faults))};
  return lost.is_the_fault_of_the_os(wall, stats_.options.threshold.count())
             ? Cause::os_not_running
             : lost.cause_within(wall);
}

Duration Watchdog::longest_wait() const noexcept {
  Duration longest{};
  for (std::size_t index = 0; index < source_count; ++index)
    longest = std::max(longest, stats_.oldest(static_cast<Source>(index)));
  return longest;
}

void Watchdog::wake_loop_for_its_lanes() noexcept {
  const Nanos due = stats_.lanes_due.get();
  Inbox& wake_ups = stats_.mailbox->wake_ups;
  if (due != no_time && stats_.now() >= due && wake_ups.shared_backlog() == 0)
    post_persistently(wake_ups, [] {}, Site());
}

void Watchdog::publish() noexcept {
  next_publication_ = next_on_grid(next_publication_, 1s, SteadyClock::now());
  // A persistent failure is logged only once.
  const bool failed_before = std::exchange(publishing_fails_, true);
  log_failure_of([&] {
    try {
      stats_.publish();
      publishing_fails_ = false;
    } catch (const std::system_error&) {
      if (!failed_before) throw;
    }
  });
}

void Watchdog::deliver_reports() noexcept {
  bool delivered = false;
  while (stats_.reporter.deliver_first(stats_.watchdogs_reports)) delivered = true;
  // The loop may have found the hook busy, and gone to sleep with reports of its own.
  if (delivered) post_persistently(stats_.mailbox->wake_ups, [] {}, Site());
}

void Watchdog::write_requested_trace() {
  if (trace_wanted_.exchange(false, std::memory_order_acquire)) {  // Partner: `add_report`.
    log_failure_of([this] { stats_.write_trace(stats_.options.trace_on_stall); });
  }
}

}  // namespace tickloop::detail
