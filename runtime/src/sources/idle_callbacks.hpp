// `requestIdleCallback`. Loop thread only.
//
// An idle period lasts until the next timer or frame, or 50 ms at most. It runs the callbacks that
// were requested before it began, so one that requests itself does not keep a core busy.
#pragma once

#include <cstddef>

#include "sources/timers.hpp"
#include "sources/watchers.hpp"
#include "tickloop/rendering.hpp"

namespace tickloop::detail {

class IdleCallbacks {
 public:
  IdleCallbacks(Core& core, Timers& timers, Watchers& watchers) noexcept
      : core_(core), timers_(timers), watchers_(watchers) {}

  /// A `timeout` of zero is none.
  CallbackId request(TaskInit callback, Duration timeout, Site site);
  void clear_timeout_of(CallbackId id) noexcept;

  /// For a loop with nothing else to run: runs a callback if one may, and says whether there is
  /// now no need to wait.
  bool run_next() { return !callbacks_.empty() && run_in_period(); }

  [[nodiscard]] IdleDeadline deadline() const noexcept { return deadline_; }

 private:
  bool run_in_period();
  void drop_cleared() noexcept;
  void update_agenda() noexcept;

  Core& core_;
  Timers& timers_;
  Watchers& watchers_;
  IdQueue callbacks_;
  std::size_t left_ = 0;
  TimePoint period_end_;
  IdleDeadline deadline_;
};

}  // namespace tickloop::detail
