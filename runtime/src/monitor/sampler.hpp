// The interface through which a monitor uses `tickloop::stacks`.
#pragma once

#include <memory>

#include "monitor/stamp_clock.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// The latest samples of one thread's stack. Created and destroyed on that thread. Times are on the
/// steady clock.
class ThreadSamples {
 public:
  virtual ~ThreadSamples() = default;

  /// Watchdog thread. Requests a sample that represents `weight` of the callback at `site`.
  virtual void take(Site site, Nanos weight) = 0;
  /// Watchdog thread. Cancels a requested sample that has not been taken yet.
  virtual void withdraw() = 0;
  /// Any thread. Adds to `report` the stack that took most of the interval. May be slow.
  virtual void explain(Report& report, Nanos from, Nanos until) = 0;
};

class StackSampler {
 public:
  virtual ~StackSampler() = default;
  /// Starts sampling the calling thread. If that is impossible, prints why and returns null.
  virtual std::unique_ptr<ThreadSamples> watch_this_thread() = 0;
};

}  // namespace tickloop::detail
