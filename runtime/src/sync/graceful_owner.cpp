#include "sync/graceful_owner.hpp"

#include "sources/work_sources.hpp"

namespace tickloop::detail {

void GracefulOwner::wait_for_end(Microtask& done, Site site) noexcept {
  when_ended_.push_back(done);
  if (!current_core->callbacks.live(grace_timer_) && !grace_is_over_) start_grace(site);
  on_less_work();
}

void GracefulOwner::start_grace(Site site) noexcept {
  constexpr Duration grace = std::chrono::seconds(1);
  try {
    grace_timer_ = current_sources->timers.start_after(TaskInit([this, site] { end_grace(site); }),
                                                       grace, site);
  } catch (const std::bad_alloc&) {
    grace_is_over_ = true;
  }
}

void GracefulOwner::end_grace(Site site) noexcept {
  // The code that waits for a job which was told to stop has had no chance to end yet.
  if (has_ending_waits()) {
    start_grace(site);
    return;
  }
  grace_is_over_ = true;
  freeze();
  on_less_work();
}

void GracefulOwner::on_less_work() noexcept {
  if (!when_ended_.empty() && !check_.linked() && can_finish())
    current_context->add_microtask(check_);
}

void GracefulOwner::finish_if_ended() noexcept {
  if (!can_finish()) return;
  stop_waiting();
  current_context->add_microtasks(when_ended_);
  const EnteredOwner in_case_a_destructor_ends_this(this);
  destroy_work();
}

void GracefulOwner::on_end() noexcept {
  stop_waiting();
  while (!when_ended_.empty()) when_ended_.pop_front().drop();
}

void GracefulOwner::stop_waiting() noexcept {
  if (check_.linked()) check_.unlink();
  if (current_sources != nullptr) current_sources->timers.clear(std::exchange(grace_timer_, {}));
  grace_is_over_ = false;
}

}  // namespace tickloop::detail
