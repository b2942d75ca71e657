// The loop's clock, steady or simulated. Loop thread only.
#pragma once

#include <algorithm>

#include "inbox/stamper.hpp"
#include "tickloop/options.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

class LoopClock {
 public:
  LoopClock(Clock clock, Stamper& stamper) noexcept
      : simulated_(clock == Clock::simulated), stamper_(stamper) {}

  [[nodiscard]] bool simulated() const noexcept { return simulated_; }
  [[nodiscard]] TimePoint now() const noexcept {
    return simulated_ ? stamper_.simulated_time() : std::chrono::steady_clock::now();
  }
  /// `no_stamp`, unless the loop has an observer.
  [[nodiscard]] Stamp stamp() const noexcept { return stamper_.stamp(); }

  /// Moves the simulated clock, but never back.
  void jump_to(TimePoint time) noexcept { stamper_.set_simulated_time(std::max(now(), time)); }

 private:
  bool simulated_;
  Stamper& stamper_;
};

}  // namespace tickloop::detail
