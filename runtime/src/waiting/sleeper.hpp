// Blocks the loop's thread in real time, in the way that `Wait` asks for. Loop thread only.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "base/spinning.hpp"
#include "core/inventory.hpp"
#include "core/memory_trimmer.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

class Sleeper {
 public:
  Sleeper(Core& core, WorkSources& sources, MemoryTrimmer& trimmer) noexcept
      : core_(core), sources_(sources), trimmer_(trimmer) {}

  /// Notifies the observer that the loop is starting `activity`, which may complete a report on the
  /// last task. If so, delivers the report and returns false, since the hook may have queued work.
  bool begin(Activity activity) {
    core_.dispatcher.set_activity(activity);
    return !core_.dispatcher.deliver_reports();
  }

  /// Returns when a task has arrived, at `deadline`, or once nothing keeps the loop alive. May
  /// return early. Throws `std::runtime_error` if it would never return.
  void sleep_until(TimePoint deadline) {
    const OnExit wake([this] { core_.dispatcher.set_activity(Activity::housekeeping); });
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
    const Duration backlog = std::exchange(mailbox_.pool_backlog, {});
    if (mode_ == Wait::spin || deadline <= now + margin) {
      spin_until(std::min(deadline, trim_time));
    } else if (backlog > nap_margin && mode_ != Wait::precise) {
      nap(std::min(deadline, SteadyClock::now() + std::min(backlog - nap_margin, longest_nap)));
    } else {
      spin_then_block(deadline - margin, now, trim_time);
    }
    take_wake_ups();
  }

  /// Called instead of `sleep_until` in a run that must not block.
  void skip_sleep() {
    take_wake_ups();
    trimmer_.when_idle();
  }

 private:
  using SteadyClock = std::chrono::steady_clock;

  /// For a nearer deadline, waking the pool's timer lane too would double the cost.
  static constexpr Duration shortest_alarm = 2ms;
  /// How long the loop waits for the timer lane's signal after the deadline before waking by
  /// itself.
  static constexpr Duration alarm_grace = 1ms;
  /// With the kernel's timer slack of 50 µs, this delays a completion by less than 200 µs.
  static constexpr Duration longest_nap = 130us;
  /// A nap ends this long before the pool would run out of jobs, which covers the same slack.
  static constexpr Duration nap_margin = 60us;

  // If true, only listeners or streams of a simulated network keep the loop alive.
  bool nothing_can_wake() const noexcept {
    return core_.resources.referenced != 0 && core_.resources.expecting_outside_events == 0 &&
           !(had_senders_ && !mailbox_.posts.closed()) && core_.agenda.ready() == 0;
  }

  bool should_wake() {
    return mailbox_.completions.has_task() || mailbox_.posts.has_task() ||
           mailbox_.wake_ups.has_task() || !core_.agenda.alive() ||
           (had_senders_ && !mailbox_.has_senders());
  }

  void take_wake_ups() {
    while (mailbox_.wake_ups.has_task()) mailbox_.wake_ups.take().run();
  }

  void spin_until(TimePoint deadline) {
    while (!should_wake() && !sources_.watchers.poll() &&
           (deadline == never || SteadyClock::now() < deadline))
      relax();
  }

  // Sleeps briefly without being woken by completions. Spinning, or waking for each of many short
  // jobs, would cost more than the jobs do.
  void nap(TimePoint deadline) {
    const OnExit end([this] { mailbox_.parker.set_napping(false); });
    mailbox_.parker.set_napping(true);
    block_until(deadline);
  }

  void spin_then_block(TimePoint deadline, TimePoint now, TimePoint trim_time) {
    const auto found_work = [this] { return should_wake() || sources_.watchers.poll(); };
    if (deadline > now + 50us && spinner_.spin(found_work)) return;
    const bool has_alarm = deadline != never && deadline >= now + shortest_alarm &&
                           !sources_.alarms.empty() && sources_.alarms.front().set(deadline, now);
    block_until(std::min(has_alarm ? later(deadline, alarm_grace) : deadline, trim_time));
    if (deadline == never || mode_ != Wait::precise) return;
    // Stepping down three times as far as up makes the estimate converge on the lower quartile.
    if (const Duration late = SteadyClock::now() - deadline; late >= 0us)
      wake_latency_ =
          std::clamp<Duration>(wake_latency_ + (late > wake_latency_ ? 1us : -3us), 2us, 100us);
  }

  void block_until(TimePoint latest) {
    Parker& parker = mailbox_.parker;
    if (!sources_.watchers.any()) {
      parker.park([this] { return should_wake(); }, [&] { return mailbox_.sleep_limit(latest); });
      return;
    }
    if (sources_.watchers.poll_before_blocking()) return;
    Epoll& epoll = sources_.watchers.epoll;
    parker.begin_descriptor_wait();
    const OnExit end([&] { parker.end_descriptor_wait(); });
    if (should_wake()) return;
    // Leaving an earlier deadline in place saves a system call on each wait.
    epoll.set_deadline(std::min(mailbox_.sleep_limit(latest), epoll.deadline()));
    sources_.watchers.block();
  }

  Core& core_;
  WorkSources& sources_;
  MemoryTrimmer& trimmer_;
  Mailbox& mailbox_ = *core_.mailbox;
  const Wait mode_ = core_.rules.wait;
  Spinner spinner_{mode_ != Wait::sleep};
  /// Three in four wake-ups for a deadline take longer than this.
  Duration wake_latency_ = 10us;
  bool had_senders_ = false;
};

}  // namespace tickloop::detail
