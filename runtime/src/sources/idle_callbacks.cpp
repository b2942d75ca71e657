#include "sources/idle_callbacks.hpp"

#include <algorithm>

namespace tickloop::detail {

CallbackId IdleCallbacks::request(TaskInit callback, Duration timeout, Site site) {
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

void IdleCallbacks::clear_timeout_of(CallbackId id) noexcept {
  if (!core_.callbacks.has_schedule(id)) return;
  const Schedule& schedule = core_.callbacks.schedule(id.index);
  timers_.clear({schedule.previous, schedule.next});
}

void IdleCallbacks::drop_cleared() noexcept {
  for (; !callbacks_.empty() && !core_.callbacks.live(callbacks_.front()); callbacks_.pop())
    left_ -= left_ > 0 ? 1 : 0;
}

void IdleCallbacks::update_agenda() noexcept {
  core_.agenda.set_deadline(Source::idle, callbacks_.empty() ? never : period_end_);
}

bool IdleCallbacks::run_in_period() {
  const OnExit update([this] { update_agenda(); });
  drop_cleared();
  if (callbacks_.empty()) return false;
  if (watchers_.poll()) return true;
  if (const TimePoint now = core_.clock.now(); now >= period_end_) {
    period_end_ = std::min(later(now, std::chrono::milliseconds(50)), core_.agenda.next_deadline());
    left_ = callbacks_.size();
  }
  if (left_ == 0) return false;
  --left_;
  const CallbackId id = callbacks_.pop();
  clear_timeout_of(id);
  deadline_ = {std::min(period_end_, core_.agenda.next_deadline()), false};
  const Task& task = core_.callbacks.task(id);
  core_.dispatcher.run({Source::idle, task.site, task.stamp}, [&] { core_.callbacks.run(id); });
  return true;
}

}  // namespace tickloop::detail
