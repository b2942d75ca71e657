// Runs turns until the loop is empty or the slice is over, and waits between them.
#include <algorithm>
#include <stdexcept>

#include "loop/engine.hpp"
#include "loop/inventory.hpp"

namespace tickloop::detail {

RunResult Engine::run(const Slice& slice) {
  if (running) misuse("the loop is already running; a callback cannot run it again");
  running = true;
  poller.rise();
  poller.forget_last_poll();
  slice_ = slice;
  watchful_ = stopping_ || slice.end != never || slice.goal != nullptr;
  free_running_ = !slice.one_turn && !clock.simulated();
  progress_before_slice_ = progress();
  if (!stopping_) mailbox->posts.set_stopped(false);
  mailbox->posts.set_running(true);
  const Owner::Entered no_owner(nullptr);
  if (probe != nullptr) probe->enter_run(slice.site);
  const OnExit leave([this] {
    running = stopping_ = false;
    mailbox->posts.set_running(false);
    if (probe != nullptr) timers.sharpen();
    tell_probe(Activity::host);
    source = Source::script;
    timers.leave_timer();
    if (poller.lent()) poller.rest();
  });
  if (!turn_->inside_batch() && !checkpoint.over_budget()) checkpoint.run();
  // The descriptor may be readable for something unreferenced.
  if (poller.lent() && !alive()) poller.poll();
  StopReason reason = run_turns();
  if (probe != nullptr) {
    tell_probe(Activity::housekeeping);  // The last task may have been late or long.
    while (deliver_reports() && reason == StopReason::finished) reason = run_turns();
  }
  if (reason == StopReason::stopped) checkpoint.make_queued_reports();
  return {reason, reason != StopReason::finished && alive()};
}

bool Engine::deliver_monitors_reports() {
  if (!probe->has_reports() || !probe->deliver_reports()) return false;
  checkpoint.run();
  return true;
}

StopReason Engine::run_turns() {
  while (true) {
    const bool pause = must_pause() && !turn_->inside_batch();
    if (pause && stopping_) return StopReason::stopped;
    if (!alive() && !turn_->inside_batch() && (pause || turn_->at_exit())) {
      turn_->reset();
      timers.sharpen();  // Lets go of those that were cleared.
      if (has_surplus()) tell_probe(Activity::housekeeping);
      sleeper.tidy_after_run();
      return StopReason::finished;
    }
    if (pause) return StopReason::budget_spent;

    const bool went_on = turn_->run();
    if (slice_.one_turn && progress() != progress_before_slice_ && !stopping_ && alive()) {
      return StopReason::budget_spent;
    }
    if (went_on) {
      if (clock.simulated()) count_simulated_turn();
    } else if (alive() && !must_pause() && !wait()) {
      return slice_.end != never && clock.now() >= slice_.end ? StopReason::budget_spent
                                                              : StopReason::idle;
    }
  }
}

void Engine::stop() noexcept {
  stopping_ = watchful_ = true;
  mailbox->posts.set_stopped(true);
}

bool Engine::slice_is_over() const noexcept {
  if (stopping_) return true;
  // A rejection that is on its way to be reported must not be left behind.
  if (slice_.goal != nullptr) return slice_.goal->settled() && !checkpoint.reports_queued();
  return progress() != progress_before_slice_ && clock.now() >= slice_.end;
}

// False if the slice ends instead.
bool Engine::wait() {
  const bool may_block = slice_.when_idle == WhenIdle::wait;
  const bool has_budget = slice_.end != never;
  if (has_budget && clock.now() >= slice_.end) return false;
  if (clock.simulated() && sequencer.queue_next()) return true;
  if ((clock.simulated() || !may_block) && poller.poll()) return true;
  if (slice_.real_end != never && std::chrono::steady_clock::now() >= slice_.real_end) return false;
  timers.sharpen();
  const TimePoint deadline = std::min(wake_time(), slice_.end);

  tell_probe(may_block || clock.simulated() ? Activity::asleep : Activity::housekeeping);
  const OnExit wake([this] { tell_probe(Activity::housekeeping); });
  if (deliver_reports()) return true;
  if (clock.simulated() && operations == 0 && (has_deadline() || deadline != never) &&
      (may_block || slice_.one_turn)) {
    clock.jump_to(deadline);
  } else if (may_block) {
    sleeper.note_senders();
    if (deadline == never && nothing_can_wake()) {
      throw std::runtime_error("tickloop: everything waits, and nothing can wake it" +
                               describe("; keeping the loop alive:", keeping_alive(*this)) +
                               describe("\nwaiting:", waiters_of(*this)));
    }
    if (clock.simulated()) {
      sleeper.wait(std::min(sequencer.next_look(), slice_.real_end));
    } else {
      sleeper.wait(std::min(wake_time(), slice_.end));
    }
  } else {
    sleeper.tidy();
    return false;
  }
  return true;
}

// What keeps the loop alive then is a listener or a stream of a simulated network.
bool Engine::nothing_can_wake() const noexcept {
  if (referenced_holds == 0 || operations != 0 || poller.watching() || has_deadline() ||
      alive_otherwise())
    return false;
  return !holds.any_of([](const Hold& hold) { return hold.has_outside_cause(); });
}

void Engine::digest_task() noexcept {
  digest.add(static_cast<std::uint64_t>(clock.now().time_since_epoch().count()) * source_count +
             static_cast<std::uint64_t>(source));
}

void Engine::count_simulated_turn() {
  // A loop that is never idle must still see its jobs end.
  constexpr std::uint64_t turns_for_each_job = 1024;
  if (operations != 0 && ++turns_with_jobs_out_ % turns_for_each_job == 0)
    sequencer.wait_for_next();
  constexpr std::uint64_t most_turns = 1'000'000;
  if (clock.now() != instant_ || !(has_deadline() || slice_.end != never)) {
    instant_ = clock.now();
    turns_at_instant_ = 0;
  } else if (!timers.in_batch() && ++turns_at_instant_ == most_turns) {
    turns_at_instant_ = 0;
    throw std::runtime_error(
        "tickloop: simulated time cannot reach the next timer: a million turns ran at one "
        "instant, the last scheduled at " +
        to_string(last_site_) + "; call loop.advance() for the time that they take");
  }
}

}  // namespace tickloop::detail
