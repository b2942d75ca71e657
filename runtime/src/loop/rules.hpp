// Where the three profiles differ.
#pragma once

#include "tickloop/options.hpp"

namespace tickloop::detail {

struct Rules {
  /// Node's turn, timers and rejection reports, rather than the browser's.
  bool phases = false;
  /// A checkpoint follows a list of timers and the whole check phase, not each callback.
  bool batches = false;
  /// Timers that are due run once more before an empty loop ends.
  bool exits_after_timers = false;
  bool slow_await = false;
  /// A rejection is reported even if the hook for an earlier one of its batch has handled it.
  bool reports_whole_batch = false;
};

constexpr Rules rules_of(Profile profile) noexcept {
  switch (profile) {
    case Profile::node:
      return {.phases = true, .exits_after_timers = true, .reports_whole_batch = true};
    case Profile::node10:
      return {.phases = true, .batches = true, .slow_await = true};
    case Profile::browser:
      break;
  }
  return {};
}

}  // namespace tickloop::detail
