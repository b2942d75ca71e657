// The thread that reports a stall while it lasts, and writes the files of a monitor. It only reads
// what the loop publishes.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "base/start_thread.hpp"
#include "inbox/inbox.hpp"
#include "inbox/parker.hpp"
#include "monitor/published_stats.hpp"

namespace tickloop::detail {

class Watchdog {
 public:
  explicit Watchdog(PublishedStats& stats)
      : stats_(stats), thread_(start_thread("tickloop-watch", [this] { watch(); })) {}
  ~Watchdog() {
    // A child of `fork` has no such thread, so not even `detach` may use its handle.
    if (getpid() != process_) {
      std::construct_at(&thread_);
      return;
    }
    stopping_.store(true, std::memory_order_relaxed);
    dormant_.unpark();
    between_looks_.unpark();
    thread_.join();
  }

  /// The watchdog sleeps while the loop does. The loop calls this once it has shown that it is
  /// awake.
  void loop_woke() noexcept { dormant_.unpark(); }
  /// Has the watchdog write `trace_on_stall`, so that the loop need not.
  void request_trace() noexcept {
    if (stats_.options.trace_on_stall.empty()) return;
    trace_wanted_.store(true, std::memory_order_release);  // Partner: `write_requested_trace`.
    dormant_.unpark();
    between_looks_.unpark();
  }

 private:
  /// What the loop was doing at the last look.
  struct Sighting {
    std::uint64_t serial = ~std::uint64_t{0};
    TimePoint since;
    Nanos first_cpu = 0;
    TimePoint time;
    Nanos cpu = 0;
    std::uint64_t jobs = 0;
    /// A stall is reported again each time that it has grown to this.
    Duration next_report{};
  };

  void watch() {
    const PoolThread never_waits_for_room;
    const Duration interval = std::clamp<Duration>(stats_.options.threshold / 4, 250us, 1s);
    const auto called = [this] {
      return stopping_.load(std::memory_order_relaxed) ||
             trace_wanted_.load(std::memory_order_relaxed);
    };
    const auto awake = [&] {
      return called() || !undelivered_.empty() || stats_.activity.get() != Activity::asleep ||
             stats_.task_serial.get() != seen_.serial || stats_.lanes_due.get() != no_time;
    };
    while (!stopping_.load(std::memory_order_relaxed)) {
      log_failure_of([this] { look(); });
      deliver_reports();
      wake_loop_for_its_lanes();
      write_requested_trace();
      if (std::chrono::steady_clock::now() >= next_publication_) publish();
      between_looks_.park(called, [&] {
        return std::min(std::chrono::steady_clock::now() + interval, next_publication_);
      });
      dormant_.park(awake, [this] { return next_publication_; });
    }
    write_requested_trace();
    if (next_publication_ != never) publish();
  }

  void wake_loop_for_its_lanes() noexcept {
    const Nanos due = stats_.lanes_due.get();
    Inbox& wake_ups = stats_.mailbox->wake_ups;
    if (due != no_time && stats_.now() >= due && wake_ups.shared_backlog() == 0)
      post_persistently(wake_ups, [] {}, Site());
  }

  void publish() noexcept {
    next_publication_ = next_on_grid(next_publication_, 1s, std::chrono::steady_clock::now());
    // A failure that lasts is told of once.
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

  void look() {
    const Sighting before = seen_;
    seen_.serial = stats_.task_serial.get();
    seen_.time = std::chrono::steady_clock::now();
    seen_.cpu = stats_.usage.cpu_time();
    seen_.jobs = stats_.microtasks_in_checkpoint.get();
    if (seen_.serial != before.serial) {
      seen_.since = seen_.time;
      seen_.first_cpu = seen_.cpu;
      seen_.next_report = stats_.options.threshold;
      return;
    }

    const Activity activity = stats_.activity.get();
    const bool simulated = stats_.clock.simulated();
    if (activity == Activity::asleep || (activity == Activity::host && simulated)) return;
    Duration length =
        seen_.time -
        (simulated
             ? seen_.since
             : TimePoint(Duration(std::max(stats_.task_start.get(), stats_.granted_until.get()))));
    if (activity == Activity::host) length = std::min(length, longest_wait());
    if (length <= seen_.next_report) return;

    const Report report = describe_stall(length, before);
    // One look that finds the thread off its CPU proves little, so the OS gets more time.
    if (report.cause == Cause::os_not_running && length <= 4 * seen_.next_report) return;
    if (stats_.task_serial.get() != seen_.serial) return;  // It ended while we looked.
    seen_.next_report = length + std::max<Duration>(length, 1s);
    // Simulated time stands still in a stall, and the doubling above is limit enough.
    if (!simulated && !stats_.reporter.admit(stats_.now(), length)) return;
    stats_.reported_length.set(length.count());
    stats_.reported_serial.set(seen_.serial);
    request_trace();
    stats_.reporter.add(report, Duration(stats_.now() - stats_.began), undelivered_);
  }

  Report describe_stall(Duration length, const Sighting& before) const {
    const Account running = stats_.current();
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
    const Nanos cpu = seen_.cpu - before.cpu;
    const bool in_chain =
        running.activity == Activity::microtask_chain || running.activity == Activity::tick_chain;
    if (running.activity == Activity::housekeeping) return {.delay = length, .ongoing = true};
    if (running.activity == Activity::host) {
      report.cause = Cause::host_not_stepping;
    } else if (in_chain && seen_.jobs != before.jobs) {
      report.cause =
          running.activity == Activity::tick_chain ? Cause::tick_chain : Cause::microtask_chain;
      report.count = seen_.jobs;
    } else if (!stats_.usage.runnable() && cpu < (seen_.time - before.time).count() / 2) {
      report.cause = Cause::blocking_call;
    } else if (cpu > 0 && seen_.cpu - seen_.first_cpu > (seen_.time - seen_.since).count() / 4) {
      report.cause = Cause::long_callback;
    } else {
      report.cause = Cause::os_not_running;
      report.culprit.reset();
    }
    return report;
  }

  Duration longest_wait() const noexcept {
    Duration longest{};
    for (std::size_t index = 0; index < source_count; ++index)
      longest = std::max(longest, stats_.oldest(static_cast<Source>(index)));
    return longest;
  }

  void deliver_reports() noexcept {
    bool delivered = false;
    while (!undelivered_.empty() && stats_.reporter.deliver_first(undelivered_)) delivered = true;
    // The loop may have found the hook busy, and gone to sleep with reports of its own.
    if (delivered) post_persistently(stats_.mailbox->wake_ups, [] {}, Site());
  }

  void write_requested_trace() {
    if (trace_wanted_.exchange(false, std::memory_order_acquire)) {  // Partner: `request_trace`.
      log_failure_of([this] { stats_.write_trace(stats_.options.trace_on_stall); });
    }
  }

  PublishedStats& stats_;
  pid_t process_ = getpid();
  Sighting seen_;
  TimePoint next_publication_ =
      stats_.options.publish.empty() ? never : std::chrono::steady_clock::now();
  bool publishing_fails_ = false;
  Undelivered undelivered_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> trace_wanted_{false};
  Parker dormant_;
  Parker between_looks_;
  std::thread thread_;
};

}  // namespace tickloop::detail
