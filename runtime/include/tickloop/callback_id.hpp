// The ids of timers and of other callbacks that can be cleared. Any thread.
#pragma once

#include <cstdint>
#include <limits>

namespace tickloop {

/// Names a timer or another callback that can be cleared. An id that is stale, or made by
/// default, names nothing.
struct CallbackId {
  std::uint32_t index = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t generation = 0;

  friend bool operator==(CallbackId, CallbackId) = default;
};

using TimerId = CallbackId;

/// What `Loop::every` does about the periods that passed during a stall.
enum class Missed : std::uint8_t { skip, catch_up };

}  // namespace tickloop
