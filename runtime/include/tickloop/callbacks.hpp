// The values that go with timers, frames and idle callbacks.
#pragma once

#include <cstdint>
#include <limits>

#include "tickloop/time.hpp"

namespace tickloop {

/// Names a timer or another callback that can be cleared. An id that is stale, or made by
/// default, names nothing.
struct CallbackId {
  std::uint32_t index = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t generation = 0;

  /// For a script: a whole number below 2^53, which `Loop::id_of` turns back. It is 0 for an id
  /// made by default. Throws `std::length_error` if the loop had more than 67 million callbacks at
  /// once.
  [[nodiscard]] double number() const;

  friend bool operator==(CallbackId, CallbackId) = default;
};

using TimerId = CallbackId;

/// What `Loop::every` does about the periods that passed during a stall.
enum class Missed : std::uint8_t { skip, catch_up };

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
