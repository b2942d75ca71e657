// `requestIdleCallback`. Loop thread only.
//
// An idle period lasts until the next timer or frame, or 50 ms at most. It runs the callbacks that
// were requested before it began, so one that requests itself does not keep a core busy.
#pragma once

#include <algorithm>
#include <cstddef>

#include "sources/timers.hpp"
#include "sources/watchers.hpp"
#include "tickloop/callbacks.hpp"

namespace tickloop::detail {

class IdleCallbacks {
 public:
  IdleCallbacks(Core& core, Timers& timers, Watchers& watchers) noexcept
      : core_(core), timers_(timers), watchers_(watchers) {}

  /// A `timeout` of zero means no timeout.
  CallbackId request(TaskInit callback, Duration timeout, Site site) {
    drop_cleared();
    CallbackTable& table = core_.callbacks;
    const CallbackId id = table.add_to(callbacks_, core_.promises.heap, callback, site, Kind::idle);
    table.task(id).stamp = core_.clock.stamp();
    update_agenda();
    if (timeout == Duration::zero()) return id;

    const auto time_out = [this, id] {
      core_.dispatcher.source = Source::idle;
      deadline_ = {core_.clock.now(), true};
      core_.callbacks.run(id);
    };
    try {
      Schedule& schedule = table.add_schedule(id);
      const TimerId timer = timers_.start_after(TaskInit(time_out), timeout, site);
      table.set_referenced(timer, false);
      schedule.previous = timer.index;
      schedule.next = timer.generation;
    } catch (...) {
      table.remove(id);
      throw;
    }
    return id;
  }

  void clear_timeout_of(CallbackId id) noexcept {
    if (!core_.callbacks.has_schedule(id)) return;
    const Schedule& schedule = core_.callbacks.schedule(id.index);
    timers_.clear({schedule.previous, schedule.next});
  }

  /// Called when the loop has nothing else to run. Runs a callback if the idle period allows.
  /// Returns true if a callback ran or I/O was queued, so that the loop need not wait.
  bool run_next() { return !callbacks_.empty() && run_in_period(); }

  IdleDeadline deadline() const noexcept { return deadline_; }

 private:
  bool run_in_period() {
    const OnExit update([this] { update_agenda(); });
    drop_cleared();
    if (callbacks_.empty()) return false;
    if (watchers_.poll()) return true;
    if (const TimePoint now = core_.clock.now(); now >= period_end_) {
      period_end_ = std::min(later(now, 50ms), core_.agenda.next_deadline());
      left_ = callbacks_.size();
    }
    if (left_ == 0) return false;
    --left_;
    const CallbackId id = callbacks_.pop();
    clear_timeout_of(id);
    deadline_ = {std::min(period_end_, core_.agenda.next_deadline()), false};
    const TaskSlot& task = core_.callbacks.task(id);
    core_.dispatcher.run({.source = Source::idle,
                          .site = task.site,
                          .stamp = task.stamp,
                          .granted = deadline_.end - core_.clock.now()},
                         [&] { core_.callbacks.run(id); });
    return true;
  }

  void drop_cleared() noexcept {
    for (; !callbacks_.empty() && !core_.callbacks.live(callbacks_.front()); callbacks_.pop())
      left_ -= left_ > 0 ? 1 : 0;
  }

  void update_agenda() noexcept {
    core_.agenda.set_deadline(Source::idle, callbacks_.empty() ? never : period_end_);
  }

  Core& core_;
  Timers& timers_;
  Watchers& watchers_;
  IdQueue callbacks_;
  std::size_t left_ = 0;
  TimePoint period_end_;
  IdleDeadline deadline_;
};

}  // namespace tickloop::detail
