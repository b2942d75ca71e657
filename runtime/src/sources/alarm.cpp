#include "sources/alarm.hpp"

#include "inbox/inbox.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

DeadlineSignal::DeadlineSignal() : mailbox_(this_core().mailbox) {}

void DeadlineSignal::send(TimePoint deadline, TimePoint woke) const noexcept {
  thread_local const std::int32_t thread = gettid();
  const auto task = [timing =
                         AlarmTiming{deadline, woke, std::chrono::steady_clock::now(), thread}] {
    if (Observer* observer = current_core->agenda.observer) observer->on_alarm(timing);
  };
  post_persistently(mailbox_->wake_ups, task, Site());
}

void Alarm::offer_to_loop() noexcept { current_sources->alarms.push_back(*this); }

}  // namespace tickloop::detail
