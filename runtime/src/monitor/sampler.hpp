// What a monitor asks of `tickloop::stacks`.
#pragma once

#include <memory>

#include "monitor/stamp_clock.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// The latest samples of one thread's stack. It is made and destroyed on that thread. Times are
/// those of the steady clock.
class ThreadSamples {
 public:
  virtual ~ThreadSamples() = default;

  /// Watchdog. Takes a sample soon, which stands for `weight` of the callback at `site`.
  virtual void take(Site site, Nanos weight) = 0;
  /// Watchdog. Withdraws a sample that has not been taken yet.
  virtual void withdraw() = 0;
  /// Any thread. Gives `report` the stack in which most of this time went. It may take long.
  virtual void explain(Report& report, Nanos from, Nanos until) = 0;
};

class StackSampler {
 public:
  virtual ~StackSampler() = default;
  /// For the calling thread. Returns null, having said why, if it cannot be sampled.
  virtual std::unique_ptr<ThreadSamples> watch_this_thread() = 0;
};

}  // namespace tickloop::detail
