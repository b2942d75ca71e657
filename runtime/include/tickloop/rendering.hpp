// The values that go with frames and idle callbacks.
#pragma once

#include <cstdint>

#include "tickloop/time.hpp"

namespace tickloop {

struct FrameCounts {
  std::uint64_t rendered = 0;
  /// Begun more than half a period after they were due.
  std::uint64_t late = 0;
  /// Periods in which a frame was wanted and none began.
  std::uint64_t dropped = 0;
};

struct IdleOptions {
  /// If positive, the callback runs after this long even though the loop was never idle.
  Milliseconds timeout{};
};

/// What an idle callback is given.
struct IdleDeadline {
  TimePoint end;
  bool did_timeout = false;

  /// Loop thread only.
  [[nodiscard]] Duration time_remaining() const;
};

}  // namespace tickloop
