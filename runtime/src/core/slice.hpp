// The limits of one run of a loop.
#pragma once

#include "tickloop/running.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

class PromiseState;

/// A slice is one call of `run`, `run_once`, `run_for` or `run_until`. This holds the conditions
/// that may end the call early.
struct Slice {
  Site site;
  TimePoint end = never;
  /// On the simulated clock, the real time after which a pool job is no longer waited for.
  TimePoint real_end = never;
  WhenIdle when_idle = WhenIdle::wait;
  bool one_turn = false;
  bool calls_before_exit = false;
  /// An application's step also runs unreferenced work that is due.
  bool is_step = false;
  /// The promise of `run_until`.
  const PromiseState* goal = nullptr;
};

}  // namespace tickloop::detail
