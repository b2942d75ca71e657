// Limits the rate of reports, and hands them to the user's hook. Any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "monitor/stamp_clock.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// The reports that one thread has made and not yet delivered.
using Undelivered = std::deque<Report>;

class Reporter {
 public:
  explicit Reporter(std::function<void(const Report&)> hook) : hook_(std::move(hook)) {}

  /// Whether a report may be made at `now`. One that may not is counted.
  bool admit(Nanos now);
  /// Shows `report` in snapshots, and adds it to `undelivered`.
  void add(Report report, Undelivered& undelivered);
  /// Calls the hook with the first report. If another thread is in the hook, this does not wait for
  /// it, but gives false.
  bool deliver_first(Undelivered& undelivered) noexcept;
  bool delivering() const noexcept { return delivering_.load(); }
  std::vector<Report> latest() const;

 private:
  std::function<void(const Report&)> hook_;
  std::atomic<bool> delivering_{false};
  mutable std::mutex mutex_;
  /// When the allowance will be whole again.
  Nanos recovered_at_ = 0;
  std::uint64_t suppressed_ = 0;
  std::deque<Report> latest_;
};

/// Runs `action`, which reports or writes for the monitor. Its failure must not disturb the loop.
void log_failure_of(const std::function<void()>& action) noexcept;

}  // namespace tickloop::detail
