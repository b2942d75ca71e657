#include "waiting/sleeper.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/inventory.hpp"

namespace tickloop::detail {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

/// For a nearer deadline, waking the pool's timer lane too would double the cost.
constexpr Duration shortest_alarm = 2ms;
/// How long the loop gives that lane before it wakes by itself.
constexpr Duration alarm_grace = 1ms;

}  // namespace

Sleeper::Sleeper(Core& core, WorkSources& sources, MemoryTrimmer& trimmer, Wait mode) noexcept
    : core_(core),
      sources_(sources),
      trimmer_(trimmer),
      mailbox_(*core.mailbox),
      mode_(mode),
      spinner_(mode != Wait::sleep) {}

void Sleeper::sleep_until(TimePoint deadline) {
  had_senders_ = mailbox_.has_senders();
  if (deadline == never && nothing_can_wake()) {
    throw std::runtime_error("tickloop: everything waits, and nothing can wake it" +
                             describe("; keeping the loop alive:", keeping_alive(core_)) +
                             describe("\nwaiting:", waiters_of(core_)));
  }
  const TimePoint trim_time = trimmer_.when_idle();
  const TimePoint now = deadline != never ? SteadyClock::now() : TimePoint();
  const Duration margin =
      mode_ == Wait::precise && deadline != never ? 100us + 2 * wake_latency_ : 0us;
  if (mode_ == Wait::spin || deadline <= now + margin) {
    spin_until(std::min(deadline, trim_time));
  } else {
    spin_then_block(deadline - margin, now, trim_time);
  }
  take_signals();
}

void Sleeper::skip_sleep() {
  take_signals();
  trimmer_.when_idle();
}

// What keeps the loop alive then is a listener or a stream of a simulated network.
bool Sleeper::nothing_can_wake() const noexcept {
  return core_.resources.referenced != 0 && core_.resources.expecting_outside_events == 0 &&
         !(had_senders_ && !mailbox_.posts.closed()) && core_.agenda.ready() == 0;
}

bool Sleeper::should_wake() {
  return mailbox_.completions.has_task() || mailbox_.posts.has_task() ||
         mailbox_.signals.has_task() || !core_.agenda.alive() ||
         (had_senders_ && !mailbox_.has_senders());
}

void Sleeper::take_signals() {
  while (mailbox_.signals.has_task()) mailbox_.signals.take().run();
}

void Sleeper::spin_until(TimePoint deadline) {
  while (!should_wake() && !sources_.watchers.poll() &&
         (deadline == never || SteadyClock::now() < deadline))
    relax();
}

void Sleeper::spin_then_block(TimePoint deadline, TimePoint now, TimePoint trim_time) {
  const auto found_work = [this] { return should_wake() || sources_.watchers.poll(); };
  if (deadline > now + 50us && spinner_.spin(found_work)) return;
  const bool has_alarm =
      deadline != never && deadline >= now + shortest_alarm && sources_.alarms.set(deadline, now);
  block_until(std::min(has_alarm ? later(deadline, alarm_grace) : deadline, trim_time));
  if (deadline == never || mode_ != Wait::precise) return;
  // Three steps down for each one up settle on the lower quartile.
  if (const Duration late = SteadyClock::now() - deadline; late >= 0us)
    wake_latency_ =
        std::clamp<Duration>(wake_latency_ + (late > wake_latency_ ? 1us : -3us), 2us, 100us);
}

void Sleeper::block_until(TimePoint latest) {
  if (!sources_.watchers.any()) {
    mailbox_.parker.park([this] { return should_wake(); },
                         [&] { return mailbox_.sleep_limit(latest); });
    return;
  }
  Epoll& epoll = sources_.watchers.epoll;
  epoll.begin_wait();
  const OnExit end([&] { epoll.end_wait(); });
  if (should_wake()) return;
  // To leave an earlier deadline in place saves a system call for each wait.
  epoll.set_deadline(std::min(mailbox_.sleep_limit(latest), epoll.deadline()));
  sources_.watchers.block();
}

}  // namespace tickloop::detail
