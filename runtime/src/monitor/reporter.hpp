// Limits the rate of reports, and delivers them. Any thread.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "monitor/stamp_clock.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

class Reporter {
 public:
  explicit Reporter(std::function<void(const Report&)> handler) : handler_(std::move(handler)) {}

  /// Whether a report may be made at `now`. One that may not is counted.
  bool admit(Nanos now);
  void deliver(Report report);
  [[nodiscard]] std::vector<Report> latest() const;

 private:
  std::function<void(const Report&)> handler_;
  /// Held while the handler runs, which may take a snapshot and so needs the other.
  std::mutex delivery_mutex_;
  mutable std::mutex mutex_;
  /// When the allowance will be whole again.
  Nanos recovered_at_ = 0;
  std::uint64_t suppressed_ = 0;
  std::deque<Report> latest_;
};

}  // namespace tickloop::detail
