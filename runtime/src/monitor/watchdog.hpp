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

  /// The watchdog sleeps while the loop sleeps. The loop calls this after publishing that it is
  /// awake.
  void loop_woke() noexcept { dormant_.unpark(); }
  /// Any thread. Publishes a report about the steady-clock time from `from` to `until`: at once, or
  /// after its stack has been added.
  void add_report(Report report, Nanos from, Nanos until, Undelivered& undelivered);
  /// Blocks until every added report has been published.
  void finish_reports() noexcept;

 private:
  /// What is known of one task, or of one stay in the application's code, since the first look that
  /// found it. A look is one periodic check of the loop by the watchdog.
  struct Sighting {
    std::uint64_t serial = ~std::uint64_t{0};
    TimePoint since;
    std::uint64_t jobs = 0;
    /// The stall is next reported when its length exceeds this.
    Duration next_report{};

    // Measurements since the task was first suspected of stalling.
    TimePoint suspected = never;
    Nanos first_cpu = 0;
    ThreadUsage::Faults first_faults;
    ThreadUsage::Faults faults;
    /// How many looks found the thread in each `ThreadUsage::State`.
    std::array<std::int64_t, 3> states{};
  };

  void watch();
  /// Returns true if the next look should come sooner, because a stall seems to have begun.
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
  /// The time between two looks while no stall is suspected.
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
