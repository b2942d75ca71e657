#include "loop/sleeper.hpp"

#include <algorithm>

#include "loop/engine.hpp"

namespace tickloop::detail {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

/// Covers the kernel's timer slack of 50 us, and a wake-up.
constexpr Duration precise_margin = 150us;
/// A sleep this short costs more than spinning through it.
constexpr Duration not_worth_a_sleep = 5us;
/// How long the loop gives the pool's timer lane before it wakes by itself.
constexpr Duration alarm_grace = 1ms;
/// Memory that is freed between two bursts would only be faulted in again.
constexpr Duration tidy_delay = 250ms;

}  // namespace

Sleeper::Sleeper(Engine& engine) noexcept
    : engine_(engine),
      expiries_(engine.mailbox->expiries),
      mode_(engine.options.wait),
      spinner_(mode_ != Wait::sleep) {}

bool Sleeper::roused() {
  return engine_.has_task(Source::posted) || engine_.mailbox->completions.has_task() ||
         expiries_.has_task() || !engine_.alive();
}

void Sleeper::wait(TimePoint deadline) {
  const TimePoint tidy_time = tidy();
  if (mode_ == Wait::spin) {
    spin_to(std::min(deadline, tidy_time));
    return;
  }
  TimePoint now;
  if (deadline != never) {
    now = SteadyClock::now();
    const Duration margin = mode_ == Wait::precise    ? precise_margin
                            : mode_ == Wait::balanced ? not_worth_a_sleep
                                                      : 0us;
    if (deadline <= now + margin) {
      spin_to(deadline);
      return;
    }
    if (mode_ == Wait::precise) deadline -= margin;
  }
  const auto is_roused = [this] { return roused(); };
  if (deadline > now + 50us && spinner_.spin([this] { return roused() || engine_.poller.poll(); }))
    return;
  if (set_alarm(deadline, now)) deadline = later(deadline, alarm_grace);
  deadline = std::min(deadline, tidy_time);
  if (engine_.poller.watching()) {
    engine_.poller.sleep(is_roused, deadline);
  } else {
    engine_.mailbox->parker.park(is_roused, deadline);
  }
  hear_bell();
}

void Sleeper::spin_to(TimePoint deadline) {
  while (!roused() && !engine_.poller.poll() &&
         (deadline == never || SteadyClock::now() < deadline))
    relax();
  hear_bell();
}

TimePoint Sleeper::tidy() noexcept {
  if (!engine_.has_surplus()) return tidy_time_ = never;
  const TimePoint now = SteadyClock::now();
  if (tidy_time_ == never) tidy_time_ = now + tidy_delay;
  if (now < tidy_time_) return tidy_time_;
  engine_.trim();
  return tidy_time_ = never;
}

bool Sleeper::set_alarm(TimePoint deadline, TimePoint now) noexcept {
  if (alarms_.empty() || deadline == never) return false;
  // An alarm that is too early costs one needless look, and moving it would cost a system call.
  if (now < alarm_time_ && alarm_time_ <= deadline) return true;
  try {
    alarms_.front().set(deadline);
  } catch (const std::exception&) {
    return false;
  }
  alarm_time_ = deadline;
  return true;
}

void Sleeper::remove_alarm(Alarm& alarm) noexcept {
  alarm.unlink();
  alarm_time_ = never;
}

}  // namespace tickloop::detail
