// A loop's clock, steady or simulated. While the loop has a monitor, it also stamps tasks with the
// time at which they were queued. Any thread.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/cpu.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

class LoopClock {
 public:
  explicit LoopClock(Clock kind) noexcept : simulated_(kind == Clock::simulated) {}

  bool simulated() const noexcept { return simulated_; }
  TimePoint now() const noexcept {
    return simulated_ ? simulated_time_.load(std::memory_order_relaxed)
                      : std::chrono::steady_clock::now();
  }
  bool stamping() const noexcept { return stamping_.load(std::memory_order_relaxed); }
  Stamp stamp() const noexcept {
    if (!stamping()) return no_stamp;
    return simulated_ ? now().time_since_epoch().count() : cycles();
  }

  // Loop thread.

  void set_stamping(bool stamping) noexcept {
    stamping_.store(stamping, std::memory_order_relaxed);
  }
  /// Moves the simulated clock, but never back.
  void jump_to(TimePoint time) noexcept {
    simulated_time_.store(std::max(now(), time), std::memory_order_relaxed);
  }

 private:
  const bool simulated_;
  std::atomic<bool> stamping_{false};
  std::atomic<TimePoint> simulated_time_{};
};

}  // namespace tickloop::detail
