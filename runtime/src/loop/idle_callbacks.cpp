#include "loop/idle_callbacks.hpp"

#include <algorithm>

#include "loop/engine.hpp"
#include "tickloop/loop.hpp"

namespace tickloop {

Duration IdleDeadline::time_remaining() const {
  return std::max(end - detail::Engine::current().clock.now(), Duration::zero());
}

namespace detail {

IdleDeadline idle_deadline() { return Engine::current().idle.deadline(); }

CallbackId IdleCallbacks::request(TaskInit callback, Duration timeout, Site site) {
  drop_cleared();
  CallbackTable& table = engine_.table;
  const CallbackId id = table.add_to(callbacks_, engine_.heap, callback, site, Kind::idle);
  table.task(id).stamp = engine_.clock.stamp();
  engine_.deadlines_changed();
  if (timeout == Duration::zero()) return id;

  const auto time_out = [this, id] {
    engine_.source = Source::idle;
    deadline_ = {engine_.clock.now(), true};
    engine_.table.run(id);
  };
  try {
    Schedule& schedule = table.add_schedule(id);
    const TimerId timer = start_timer(engine_, timeout, TaskInit(time_out), site);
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
  if (!engine_.table.has_schedule(id)) return;
  const Schedule& schedule = engine_.table.schedule(id.index);
  engine_.clear({schedule.previous, schedule.next});
}

void IdleCallbacks::drop_cleared() noexcept {
  for (; !callbacks_.empty() && !engine_.table.live(callbacks_.front()); callbacks_.pop())
    left_ -= left_ > 0 ? 1 : 0;
}

bool IdleCallbacks::run_in_period() {
  drop_cleared();
  if (callbacks_.empty()) return false;
  if (engine_.poller.poll()) return true;
  engine_.poller.forget_last_poll();
  if (const TimePoint now = engine_.clock.now(); now >= period_end_) {
    engine_.timers.sharpen();
    period_end_ = std::min(later(now, std::chrono::milliseconds(50)), engine_.next_deadline());
    left_ = callbacks_.size();
  }
  if (left_ == 0) return false;
  --left_;
  const CallbackId id = callbacks_.pop();
  clear_timeout_of(id);
  deadline_ = {std::min(period_end_, engine_.next_deadline()), false};
  const Task& task = engine_.table.task(id);
  engine_.run_due(Source::idle, task.site, task.stamp, never, [&] { engine_.table.run(id); });
  return true;
}

}  // namespace detail
}  // namespace tickloop
