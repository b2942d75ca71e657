// The thread that reports a stall while it lasts. It only reads what the loop publishes.
#pragma once

#include <atomic>
#include <thread>

#include "inbox/parker.hpp"
#include "monitor/published_stats.hpp"

namespace tickloop::detail {

class Watchdog {
 public:
  explicit Watchdog(PublishedStats& stats);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// The watchdog sleeps while the loop does. The loop calls this once it has shown that it is
  /// awake.
  void loop_woke() noexcept { dormant_.unpark(); }
  /// Has the watchdog write `trace_on_stall`, so that the loop need not.
  void request_trace() noexcept;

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

  void watch();
  void look();
  [[nodiscard]] Report describe_stall(Duration length, const Sighting& before) const;
  [[nodiscard]] Duration longest_wait() const noexcept;
  void deliver_reports() noexcept;
  void write_requested_trace();

  PublishedStats& stats_;
  pid_t process_ = getpid();
  Sighting seen_;
  Undelivered undelivered_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> trace_wanted_{false};
  Parker dormant_;
  Parker between_looks_;
  std::thread thread_;
};

}  // namespace tickloop::detail
