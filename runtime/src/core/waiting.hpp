// What a loop does when it has nothing to run. Loop thread only.
#pragma once

#include "core/slice.hpp"

namespace tickloop::detail {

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
  [[nodiscard]] virtual NextStep next_step() const noexcept = 0;

  virtual void on_run_begin() {}
  virtual void on_run_end() noexcept {}
  /// `on_turn_end` is called after each turn only if this says so.
  [[nodiscard]] virtual bool counts_turns() const noexcept { return false; }
  virtual void on_turn_end(const Slice& /*slice*/) {}
};

}  // namespace tickloop::detail
