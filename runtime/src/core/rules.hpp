// Where the three profiles differ, and the limits that a user has put on them.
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
  std::size_t phase_cap;
  std::size_t checkpoint_budget;
};

constexpr Rules rules_of(const LoopOptions& options) noexcept {
  const bool node20 = options.profile == Profile::node;
  const bool node10 = options.profile == Profile::node10;
  return {.phases = node20 || node10,
          .batches = node10,
          .exits_after_timers = node20,
          .slow_await = node10,
          .reports_whole_batch = node20,
          .phase_cap = options.phase_cap,
          .checkpoint_budget = options.checkpoint_budget};
}

}  // namespace tickloop::detail
