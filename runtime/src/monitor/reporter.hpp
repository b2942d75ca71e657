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
class Undelivered {
 public:
  bool empty() const noexcept { return size_.get() == 0; }

 private:
  friend class Reporter;

  /// Both members are written under the reporter's mutex.
  std::deque<Report> reports_;
  Published<std::size_t> size_;
};

class Reporter {
 public:
  explicit Reporter(std::function<void(const Report&)> hook) : hook_(std::move(hook)) {}

  /// Whether the rate limit allows a report of `delay` at `now`. Refused reports are counted.
  bool admit(Nanos now, Duration delay);
  /// Shows `report` in snapshots, and adds it to `undelivered`.
  void add(Report report, Duration at, Undelivered& undelivered);
  /// Calls the hook with the first report. Returns false if there is none, or if another thread is
  /// in the hook.
  bool deliver_first(Undelivered& undelivered) noexcept;
  bool delivering() const noexcept { return delivering_.load(); }
  void show_in(Snapshot& snapshot) const;

 private:
  std::function<void(const Report&)> hook_;
  std::atomic<bool> delivering_{false};
  mutable std::mutex mutex_;
  /// When the rate limit will allow a full burst again.
  Nanos recovered_at_ = 0;
  Nanos admitted_at_ = 0;
  std::uint64_t suppressed_ = 0;
  std::uint64_t held_back_in_all_ = 0;
  std::uint64_t made_ = 0;
  std::deque<Report> latest_;
  std::vector<Report> worst_;
};

/// Keeps `worst` sorted by delay, longest first, and free of duplicates.
void keep_if_among_worst(std::vector<Report>& worst, const Report& report);

/// Runs `action`, which reports or writes for the monitor. An exception is logged, so that it does
/// not disturb the loop.
void log_failure_of(const std::function<void()>& action) noexcept;

}  // namespace tickloop::detail
