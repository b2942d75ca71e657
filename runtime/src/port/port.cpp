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

bool hold_reply(Microtask& reply) noexcept { return current_sources->watchers.hold_reply(reply); }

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

void tear_down_for_io(Duration grace) noexcept {
  const bool is_last = current_sources->alarms.empty() && !current_core->dispatcher.running;
  const Duration left = Teardown::run(is_last ? Teardown::Of::last_io : Teardown::Of::io, grace);
  current_core->resources.grace = is_last ? left : grace;
}

void report_shortage(Site site, Duration waited) noexcept {
  if (Observer* observer = current_core->agenda.observer) observer->on_shortage(site, waited);
}

Promise<void> refuse_write(std::exception_ptr error, Site site) {
  if (current_owner().host() != nullptr) return fail_later<void>(std::move(error), site);
  Deferred<void> refusal = with_resolvers();
  Losses& refused = current_core->resources.refused_writes;
  const auto reject = [resolver = refusal.resolver, error, &refused] {
    refused.count -= refused.count != 0 ? 1 : 0;
    if (has_lost_its_handler(Access::state(resolver), error)) Losses{text_of(error), 1}.report();
    resolver.reject(error);
  };
  enqueue(Source::pending, TaskInit(reject), site);
  refused.add(refused.count == 0 ? text_of(error) : "");
  return std::move(refusal.promise);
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

void Alarm::offer_to_loop() noexcept {
  current_sources->alarms.push_back(*this);
  current_core->resources.grace = Duration::max();
  current_core->resources.watches_for_exit = false;
}

}  // namespace tickloop::detail
