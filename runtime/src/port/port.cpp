#include "port/port.hpp"

#include "sources/work_sources.hpp"

namespace tickloop::detail {

TimePoint loop_time() { return this_core().clock.now(); }

bool clock_is_simulated() { return this_core().clock.simulated(); }

Replay& replay() { return this_core().replay; }

void enqueue(Source source, TaskInit task, Site site) {
  this_core().queues.add(source, task, site);
}

void after_checkpoint(Microtask& microtask) noexcept {
  if (!microtask.linked()) current_core->dispatcher.checkpoint.continue_with(microtask);
}

TimerId start_timer(Duration delay, TaskInit task, Site site) {
  return this_sources().timers.start_after(task, delay, site);
}

TimerId run_as_io_at(TimePoint time, TaskInit task, Site site) {
  const TimerId id = this_sources().timers.start_at(task, time, site, Kind::arrival);
  current_sources->set_referenced(id, false);
  return id;
}

const Inbox& own_inbox() noexcept { return current_core->mailbox->posts; }

void clear_timer(CallbackId id) noexcept {
  if (current_sources != nullptr) current_sources->clear(id);
}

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
