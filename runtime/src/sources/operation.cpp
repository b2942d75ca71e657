#include "sources/operation.hpp"

#include "inbox/inbox.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

void Operation::attach(Site site, bool referenced) {
  LoopResource::attach(site, referenced);
  if (auto& sequencer = current_sources->sequencer) sequencer->hold_room();
}

void Operation::begin(PoolLane lane, const LaneView* view) noexcept {
  if (auto& sequencer = current_sources->sequencer) sequencer->add(*this);
  expect_outside_event();
  mailbox_ = current_core->mailbox.get();
  if (Observer* observer = current_core->agenda.observer; observer != nullptr && view != nullptr) {
    timing_.site = site();
    timing_.view = view;
    timing_.lane = lane;
    timing_.submitted = current_core->clock.stamp();
    observer->on_operation_begun(timing_);
  }
}

void Operation::give_up() noexcept {
  if (timing_.linked()) current_core->agenda.observer->on_operation_given_up(timing_);
  if (attached()) mailbox_once_given_up_ = current_core->mailbox;
  leave_loop();
}

void Operation::leave_loop() noexcept {
  timing_.try_unlink();
  if (attached() && current_sources->sequencer) {
    current_sources->sequencer->remove(*this);
    current_sources->sequencer->release_room();
  }
  detach();
}

void Operation::mark_started(Site preceded_by) noexcept {
  if (timing_.submitted == no_stamp) return;
  timing_.preceded_by = preceded_by;
  timing_.started.store(mailbox_->clock.stamp(), std::memory_order_relaxed);
}

void Operation::hand_back(Duration backlog) noexcept {
  if (timing_.submitted != no_stamp) timing_.finished = mailbox_->clock.stamp();
  constexpr Duration wake_time = 15us;
  auto task = [operation = std::unique_ptr<Operation>(this), backlog]() mutable {
    operation->prefetch();
    current_core->mailbox->pool_backlog = backlog;
    if (operation->attached() && current_sources->sequencer) {
      current_sources->sequencer->set_aside(std::move(operation));
    } else {
      operation->finish_on_loop();
    }
  };
  post_persistently(mailbox_->completions, std::move(task), site(),
                    backlog >= wake_time ? Admission::after_nap : Admission::ignore_close);
}

void Operation::finish_on_loop() {
  if (!attached()) return;
  leave_loop();
  if (Observer* observer = current_core->agenda.observer) observer->on_operation_done(timing_);
  complete();
}

}  // namespace tickloop::detail
