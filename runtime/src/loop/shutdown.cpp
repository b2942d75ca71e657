// Ends a loop's work on purpose, and says what was cut short.
#include "loop/engine.hpp"
#include "loop/inventory.hpp"

namespace tickloop {

std::string to_string(const ShutdownReport& report) {
  return report.left.empty() ? "nothing was left"
                             : detail::describe("left at shutdown:", report.left);
}

namespace detail {

ShutdownReport Engine::shut_down(const ShutdownOptions& settings, Site site) {
  if (running)
    misuse(
        "a callback cannot shut the loop down; call stop(), then shutdown() after run() returns");
  const Duration allowed = Delay(settings.deadline).length();
  const TimePoint real_end = later(std::chrono::steady_clock::now(), allowed);
  inbox->close();
  stopping_ = false;
  if (settings.mode == ShutdownMode::drain) {
    draining_inbox = inbox;
    const OnExit drained([] { draining_inbox = nullptr; });
    run({.site = site, .end = later(clock.now(), allowed), .real_end = real_end});
  }

  ShutdownReport report{keeping_alive(*this)};
  for (Waiter& waiter : waiters_of(*this)) report.left.push_back(std::move(waiter));
  if (!stop_borrowing(real_end)) {
    take_waiters(spared_);
    spared_.splice(microtasks);
  }
  do {
    for_each_hold([](Hold& hold) { hold.wind_down(); });
    for_each_hold([=](Hold& hold) { hold.see_off(real_end); });
  } while (inbox->discard() + (discard() ? 1 : 0) != 0);
  if (clock.simulated()) sequencer.take_arrivals();
  turn_->reset();
  if (probe != nullptr) probe->show_all();
  return report;
}

}  // namespace detail
}  // namespace tickloop
