// Waiting on the steady clock. Loop thread only.
#pragma once

#include <algorithm>

#include "core/waiting.hpp"
#include "waiting/sleeper.hpp"

namespace tickloop::detail {

class SteadyWaiting final : public Waiting {
 public:
  SteadyWaiting(Core& core, Watchers& watchers, Sleeper& sleeper) noexcept
      : core_(core), watchers_(watchers), sleeper_(sleeper) {}

  bool wait(const Slice& slice) override {
    if (slice.when_idle == WhenIdle::wait) {
      if (sleeper_.begin(Activity::asleep))
        sleeper_.sleep_until(std::min(core_.agenda.wake_time(), slice.end));
      return true;
    }
    if (watchers_.poll() || !sleeper_.begin(Activity::housekeeping)) return true;
    sleeper_.skip_sleep();
    return false;
  }

  NextStep next_step() const noexcept override {
    const Agenda& agenda = core_.agenda;
    if (!agenda.alive()) return {agenda.unreferenced_due(), agenda.unreferenced_due()};
    const TimePoint time = agenda.has_ready_work() ? TimePoint() : agenda.wake_time();
    return {time, time};
  }

 private:
  Core& core_;
  Watchers& watchers_;
  Sleeper& sleeper_;
};

}  // namespace tickloop::detail
