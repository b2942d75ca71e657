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
  if (settings.mode == ShutdownMode::drain)
    run({.site = site, .end = later(clock.now(), allowed), .real_end = real_end});

  ShutdownReport report{keeping_alive(*this)};
  for (Waiter& waiter : waiters_of(*this)) report.left.push_back(std::move(waiter));
  do {
    List<Hold> winding;
    winding.splice(holds);
    while (!winding.empty()) {
      Hold& hold = winding.pop_front();
      holds.push_back(hold);
      hold.wind_down(real_end);
    }
  } while (inbox->discard() + (discard() ? 1 : 0) != 0);
  if (clock.simulated()) sequencer.take_arrivals();
  turn_->reset();
  if (probe != nullptr) probe->show_all();
  return report;
}

}  // namespace detail
}  // namespace tickloop
