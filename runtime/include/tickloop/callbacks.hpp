// Ids and options of timers, frames and idle callbacks.
#pragma once

#include <cstdint>
#include <limits>

#include "tickloop/time.hpp"

namespace tickloop {

/// Identifies a timer or another callback that can be cleared. A stale or default-constructed id
/// refers to nothing.
struct CallbackId {
  std::uint32_t index = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t generation = 0;

  /// Returns the id as a whole number below 2^53, for a script. `Loop::id_of` converts it back. It
  /// is 0 for a default-constructed id. Throws `std::length_error` if the loop had more than 67
  /// million callbacks at once.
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
  /// Periods in which a frame was requested and none began.
  std::uint64_t dropped = 0;
};

struct IdleOptions {
  /// If positive, the callback runs after this long even though the loop was never idle.
  Milliseconds timeout{};
};

/// The argument of an idle callback.
struct IdleDeadline {
  TimePoint end;
  bool did_timeout = false;

  /// Returns the time left in the idle period. Loop thread only.
  [[nodiscard]] Duration time_remaining() const;
};

}  // namespace tickloop
