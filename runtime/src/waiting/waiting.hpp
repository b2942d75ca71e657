// What a loop does when it has nothing to run. On the steady clock it sleeps. On the simulated
// clock, pool jobs complete in an order set by the seed, and then the clock jumps. Loop thread
// only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "core/slice.hpp"
#include "waiting/sleeper.hpp"

namespace tickloop::detail {

class Waiting {
 public:
  Waiting(Core& core, WorkSources& sources, MemoryTrimmer& trimmer) noexcept
      : core_(core),
        watchers_(sources.watchers),
        sequencer_(sources.sequencer),
        sleeper_(core, sources, trimmer) {}

  /// Returns true when there may be work, or false if `slice` should end instead.
  bool wait(const Slice& slice) {
    if (sequencer_) return wait_simulated(slice);
    if (slice.when_idle == WhenIdle::wait) {
      if (sleeper_.begin(Activity::asleep))
        sleeper_.sleep_until(std::min(core_.agenda.wake_time(), slice.end));
      return true;
    }
    if (watchers_.poll() || !sleeper_.begin(Activity::housekeeping)) return true;
    sleeper_.skip_sleep();
    return false;
  }

  /// When a step will next have work to do, on the loop's clock and on the steady clock. Zero means
  /// immediately.
  struct NextStep {
    TimePoint loop_time;
    TimePoint real_time;
  };
  NextStep next_step() const noexcept {
    const Agenda& agenda = core_.agenda;
    const TimePoint time = !agenda.alive()           ? agenda.unreferenced_due()
                           : agenda.has_ready_work() ? TimePoint()
                                                     : agenda.wake_time();
    if (!sequencer_) return {time, time};
    // The clock does not jump for unreferenced work.
    if (!agenda.alive()) return time <= core_.clock.now() ? NextStep{} : NextStep{never, never};
    if (agenda.has_ready_work() || core_.mailbox->completions.backlog() != 0 ||
        sequencer_->has_next())
      return {};
    return {time, !sequencer_->any_out() && time != never ? TimePoint() : never};
  }

  /// Called after a turn that did not have to wait. Does nothing on the steady clock.
  void on_turn_end(const Slice& slice) {
    if (!sequencer_) return;
    // A loop that is never idle must still complete its pool jobs.
    constexpr std::uint64_t turns_for_each_job = 1024;
    if (sequencer_->any_out() && ++turns_with_jobs_out_ % turns_for_each_job == 0)
      sequencer_->wait_for_next();

    const bool time_is_awaited = core_.agenda.next_deadline() != never || slice.end != never;
    if (core_.clock.now() != instant_ || !time_is_awaited) {
      instant_ = core_.clock.now();
      turns_at_instant_ = 0;
      progress_at_instant_ = core_.dispatcher.progress();
    } else if ((core_.agenda.ready() & bit_of(Source::timer)) == 0 &&
               is_endless(++turns_at_instant_)) {
      progress_at_instant_ = core_.dispatcher.progress();
      turns_at_instant_ = 0;
      throw std::runtime_error(
          "tickloop: simulated time cannot reach the next timer: a million turns or tasks ran at "
          "one instant, the last scheduled at " +
          to_string(core_.replay.last_site) + "; call loop.advance() for the time that they take");
    }
  }

 private:
  bool wait_simulated(const Slice& slice) {
    if (sequencer_->queue_next() || watchers_.poll()) return true;
    if (slice.real_end != never && std::chrono::steady_clock::now() >= slice.real_end) return false;

    const TimePoint deadline = std::min(core_.agenda.wake_time(), slice.end);
    const bool may_block = slice.when_idle == WhenIdle::wait;
    if (!sleeper_.begin(Activity::asleep)) return true;
    if (!sequencer_->any_out() && deadline != never && (may_block || slice.one_turn)) {
      core_.clock.jump_to(deadline == Timers::end_of_time ? never : deadline);
      core_.dispatcher.set_activity(Activity::housekeeping);
    } else if (may_block) {
      sleeper_.sleep_until(std::min(sequencer_->next_look(), slice.real_end));
    } else {
      sleeper_.skip_sleep();
      return false;
    }
    return true;
  }

  /// Counts tasks as well as turns, since one of Node's turns can run a thousand tasks.
  bool is_endless(std::uint64_t turns) const noexcept {
    constexpr std::uint64_t most = 1'000'000;
    return turns == most ||
           (turns >= 1000 && core_.dispatcher.progress() - progress_at_instant_ >= most);
  }

  Core& core_;
  Watchers& watchers_;
  std::optional<Sequencer>& sequencer_;
  Sleeper sleeper_;
  TimePoint instant_;
  std::uint64_t turns_at_instant_ = 0;
  std::uint64_t progress_at_instant_ = 0;
  std::uint64_t turns_with_jobs_out_ = 0;
};

}  // namespace tickloop::detail
