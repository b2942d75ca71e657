#include "loop/sleeper.hpp"

#include <algorithm>

#include "loop/engine.hpp"

namespace tickloop::detail {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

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
  return engine_.mailbox->completions.has_task() || engine_.has_task(Source::posted) ||
         expiries_.has_task() || !engine_.alive() || (had_senders_ && !has_senders());
}

bool Sleeper::has_senders() const noexcept {
  return engine_.mailbox->senders.load(std::memory_order_relaxed) != 0;
}

void Sleeper::wait(TimePoint deadline) {
  const TimePoint tidy_time = tidy();
  if (mode_ == Wait::spin) {
    spin_to(std::min(deadline, tidy_time));
    return;
  }
  if (deadline == never) {
    sleep(never, {}, tidy_time);
    return;
  }
  const TimePoint now = SteadyClock::now();
  if (deadline <= now + margin()) {
    spin_to(deadline);
  } else {
    sleep(deadline - margin(), now, tidy_time);
  }
}

// How long before a deadline the loop means to be awake.
Duration Sleeper::margin() const noexcept {
  if (mode_ == Wait::sleep) return 0us;
  return mode_ == Wait::precise ? 100us + 2 * wake_latency_ : wake_latency_;
}

void Sleeper::sleep(TimePoint deadline, TimePoint now, TimePoint tidy_time) {
  if (deadline > now + 50us &&
      spinner_.spin([this] { return roused() || engine_.poller.poll(); })) {
    hear_bell();
    return;
  }
  block(std::min(set_alarm(deadline, now) ? later(deadline, alarm_grace) : deadline, tidy_time));
  if (deadline == never) return;
  // Three steps down for each one up settle on the lower quartile.
  if (const Duration late = SteadyClock::now() - deadline; late >= 0us) {
    wake_latency_ =
        std::clamp<Duration>(wake_latency_ + (late > wake_latency_ ? 1us : -3us), 2us, 100us);
  }
}

void Sleeper::block(TimePoint latest) {
  const auto is_roused = [this] { return roused(); };
  if (engine_.poller.watching()) {
    engine_.poller.sleep(is_roused, latest);
  } else {
    engine_.mailbox->parker.park(is_roused, [&] { return engine_.mailbox->sleep_limit(latest); });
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

void Sleeper::tidy_after_run() noexcept {
  if (!engine_.has_surplus()) return;
  const TimePoint now = SteadyClock::now();
  if (now - tidied_at_ < 4 * tidy_delay) return;
  engine_.trim();
  tidied_at_ = now;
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
