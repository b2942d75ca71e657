#include "sources/alarm.hpp"

#include "inbox/post_persistently.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

DeadlineSignal::DeadlineSignal() : mailbox_(this_core().mailbox) {}

void DeadlineSignal::send(TimePoint deadline, TimePoint woke) const noexcept {
  thread_local const std::int32_t thread = gettid();
  const auto task = [timing =
                         AlarmTiming{deadline, woke, std::chrono::steady_clock::now(), thread}] {
    if (Observer* observer = current_core->agenda.observer) observer->on_alarm(timing);
  };
  post_persistently(mailbox_->signals, task, Site());
}

void Alarm::offer_to_loop() noexcept { current_sources->alarms.alarms_.push_back(*this); }

void Alarm::withdraw_from_loop() noexcept {
  unlink();
  current_sources->alarms.set_for_ = never;
}

bool Alarms::set(TimePoint deadline, TimePoint now) noexcept {
  if (alarms_.empty()) return false;
  // An alarm that is too early costs one needless look, and moving it would cost a system call.
  if (now < set_for_ && set_for_ <= deadline) return true;
  try {
    alarms_.front().set(deadline);
  } catch (const std::exception&) {
    return false;
  }
  set_for_ = deadline;
  return true;
}

}  // namespace tickloop::detail
