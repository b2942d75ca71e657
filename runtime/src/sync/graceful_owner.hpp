// An owner whose work, once told to stop, has a second to end by itself. Loop thread only.
#pragma once

#include <memory>

#include "promise/owner.hpp"
#include "sources/work_sources.hpp"
#include "tickloop/callbacks.hpp"

namespace tickloop::detail {

class GracefulOwner final : public Owner {
 public:
  using Owner::Owner;

  struct End {
    void operator()(Owner* owner) const noexcept { owner->end(); }
  };
  using Pointer = std::unique_ptr<GracefulOwner, End>;

  /// For work that has been told to stop: queues `done` once it has ended. What is left after the
  /// second is destroyed. `done` is dropped if this owner ends first, and may be unlinked.
  void wait_for_end(Microtask& done) noexcept {
    when_ended_.push_back(done);
    if (!current_core->callbacks.live(grace_timer_) && !grace_is_over_) start_grace(done.site);
    on_less_work();
  }

 private:
  void on_less_work() noexcept override {
    if (!when_ended_.empty() && !check_.linked() && can_finish())
      current_context->add_microtask(check_);
  }

  void on_end() noexcept override {
    stop_waiting();
    while (!when_ended_.empty()) when_ended_.pop_front().drop();
  }

  bool can_finish() const noexcept { return !has_work() || (grace_is_over_ && !has_borrowers()); }
  void start_grace(Site site) noexcept {
    constexpr Duration grace = 1s;
    try {
      grace_timer_ = current_sources->timers.start_after(
          TaskInit([this, site] { end_grace(site); }), grace, site);
    } catch (const std::bad_alloc&) {
      grace_is_over_ = true;
    }
  }

  void end_grace(Site site) noexcept {
    // The code that waits for a job which was told to stop has had no chance to end yet.
    if (has_ending_waits()) {
      start_grace(site);
      return;
    }
    grace_is_over_ = true;
    freeze();
    on_less_work();
  }

  void finish_if_ended() noexcept {
    if (!can_finish()) return;
    stop_waiting();
    current_context->add_microtasks(when_ended_);
    const EnteredOwner in_case_a_destructor_ends_this(this);
    destroy_work();
  }

  void stop_waiting() noexcept {
    if (check_.linked()) check_.unlink();
    if (current_sources != nullptr) current_sources->timers.clear(std::exchange(grace_timer_, {}));
    grace_is_over_ = false;
  }

  List<Microtask> when_ended_;
  MemberMicrotask<GracefulOwner, &GracefulOwner::finish_if_ended> check_{*this, Site()};
  TimerId grace_timer_;
  bool grace_is_over_ = false;
};

}  // namespace tickloop::detail
