// The loop's clock, steady or simulated. Loop thread only.
#pragma once

#include <algorithm>

#include "tickloop/options.hpp"

namespace tickloop::detail {

class TimeSource {
 public:
  explicit TimeSource(Clock clock) noexcept : simulated_(clock == Clock::simulated) {}

  [[nodiscard]] bool simulated() const noexcept { return simulated_; }
  [[nodiscard]] TimePoint now() const noexcept {
    return simulated_ ? now_ : std::chrono::steady_clock::now();
  }

  /// Moves the simulated clock, but never back.
  void jump_to(TimePoint time) noexcept { now_ = std::max(now_, time); }

 private:
  bool simulated_;
  TimePoint now_;
};

}  // namespace tickloop::detail
