// `requestIdleCallback`. Loop thread only.
//
// An idle period lasts until the next timer or frame, or 50 ms at most. It runs the callbacks that
// were requested before it began, so one that requests itself does not keep a core busy.
#pragma once

#include <cstddef>

#include "timers/timer_wheel.hpp"

namespace tickloop::detail {

class Engine;

class IdleCallbacks {
 public:
  explicit IdleCallbacks(Engine& engine) noexcept : engine_(engine) {}

  /// A `timeout` of zero is none.
  CallbackId request(TaskInit callback, Duration timeout, Site site);
  void clear_timeout_of(CallbackId id) noexcept;

  /// For a loop with nothing else to run: runs a callback if one may, and says whether there is
  /// now no need to wait. No checkpoint follows.
  bool run_next() { return !callbacks_.empty() && run_in_period(); }

  /// When `run_next` will next have something to run.
  [[nodiscard]] TimePoint next_period() const noexcept {
    return callbacks_.empty() ? never : period_end_;
  }
  [[nodiscard]] IdleDeadline deadline() const noexcept { return deadline_; }

 private:
  bool run_in_period();
  void drop_cleared() noexcept;

  Engine& engine_;
  IdQueue callbacks_;
  std::size_t left_ = 0;
  TimePoint period_end_;
  IdleDeadline deadline_;
};

}  // namespace tickloop::detail
