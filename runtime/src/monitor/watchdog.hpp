// The thread that reports a stall while it lasts, samples its stack, and writes the files of a
// monitor. It only reads what the loop publishes.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "inbox/parker.hpp"
#include "monitor/published_stats.hpp"
#include "monitor/stack_namer.hpp"

namespace tickloop::detail {

/// Made and destroyed on the loop's thread.
class Watchdog {
 public:
  explicit Watchdog(PublishedStats& stats);
  ~Watchdog();

  /// The watchdog sleeps while the loop does. The loop calls this once it has shown that it is
  /// awake.
  void loop_woke() noexcept { dormant_.unpark(); }
  /// Any thread. Makes a report of the time from `from` to `until` on the steady clock: at once, or
  /// when it has its stack.
  void add_report(Report report, Nanos from, Nanos until, Undelivered& undelivered);
  /// Blocks until each report that was added has been made.
  void finish_reports() noexcept;

 private:
  /// One task, or one absence of the embedding code, from the first look that found it.
  struct Sighting {
    std::uint64_t serial = ~std::uint64_t{0};
    TimePoint since;
    std::uint64_t jobs = 0;
    /// A stall is reported again each time that it has grown to this.
    Duration next_report{};

    // Since it has looked like a stall.
    TimePoint suspected = never;
    Nanos first_cpu = 0;
    ThreadUsage::Faults first_faults;
    ThreadUsage::Faults faults;
    /// How often it was in each `ThreadUsage::State`.
    std::array<std::int64_t, 3> states{};
  };

  void watch();
  /// Returns whether the loop seems to be stalled.
  bool look();
  void look_at_thread(TimePoint now);
  void sample_stack(TimePoint now, Duration length);
  void report_stall(TimePoint now, Duration length, bool chain_has_grown);
  Report describe_stall(TimePoint now, Duration length, bool chain_has_grown) const;
  Cause cause_in_callback(TimePoint now) const noexcept;
  Duration longest_wait() const noexcept;
  void wake_loop_for_its_lanes() noexcept;
  void publish() noexcept;
  void deliver_reports() noexcept;
  void write_requested_trace();

  PublishedStats& stats_;
  const pid_t process_ = getpid();
  /// Between two looks at a loop that is working well.
  const Duration interval_;
  Sighting seen_;
  TimePoint next_publication_;
  bool publishing_fails_ = false;
  /// Null unless stacks are sampled.
  std::unique_ptr<StackNamer> namer_;
  Published<TimePoint> sampled_at_;
  bool is_sampling_ = false;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> trace_wanted_{false};
  Parker dormant_;
  Parker between_looks_;
  std::thread thread_;
};

}  // namespace tickloop::detail
