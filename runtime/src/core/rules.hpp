// The differences between the three profiles, and the limits that the user has set.
#pragma once

#include "tickloop/options.hpp"

namespace tickloop::detail {

struct Rules : LoopOptions {
  /// Node's turn, timers and rejection reports, rather than the browser's.
  bool phases = profile != Profile::browser;
  /// A checkpoint follows a list of timers and the whole check phase, not each callback.
  bool batches = profile == Profile::node10;
  /// Timers that are due run once more before an empty loop ends.
  bool exits_after_timers = profile == Profile::node;
  bool slow_await = profile == Profile::node10;
  /// A rejection is reported even if the hook for an earlier one of its batch has handled it.
  bool reports_whole_batch = profile == Profile::node;
};

}  // namespace tickloop::detail
