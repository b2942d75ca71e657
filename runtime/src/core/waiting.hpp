// What a loop does when it has nothing to run. Loop thread only.
#pragma once

#include "tickloop/running.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

class PromiseState;

/// One call of `run`, `run_once`, `run_for` or `run_until`: what may end it early.
struct Slice {
  Site site;
  TimePoint end = never;
  /// On the simulated clock, the real time after which a pool job is no longer waited for.
  TimePoint real_end = never;
  WhenIdle when_idle = WhenIdle::wait;
  bool one_turn = false;
  bool calls_before_exit = false;
  /// A host's step also runs unreferenced work that is due.
  bool is_step = false;
  /// The promise of `run_until`.
  const PromiseState* goal = nullptr;
};

class Waiting {
 public:
  virtual ~Waiting() = default;

  /// Returns when there may be work, or gives false if `slice` is to end instead.
  virtual bool wait(const Slice& slice) = 0;

  /// When a step next has something to do, by the loop's clock and by the steady one. Zero is at
  /// once.
  struct NextStep {
    TimePoint loop_time;
    TimePoint real_time;
  };
  virtual NextStep next_step() const noexcept = 0;

  virtual void on_run_begin() {}
  virtual void on_run_end() noexcept {}
  /// A callback has entered the host's loop, and that has asked for a step.
  virtual void on_nested_step() noexcept {}
  /// `on_turn_end` is called after each turn only if this says so.
  virtual bool counts_turns() const noexcept { return false; }
  virtual void on_turn_end(const Slice& /*slice*/) {}
};

}  // namespace tickloop::detail
