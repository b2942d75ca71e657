// Runs turns until the loop is empty or the slice is over, and waits between them. Loop thread
// only.
#pragma once

#include <functional>
#include <memory>

#include "schedule/turn.hpp"
#include "waiting/embedded_waiting.hpp"

namespace tickloop::detail {

class Scheduler {
 public:
  Scheduler(Core& core, WorkSources& sources)
      : core_(core),
        sources_(sources),
        waiting_(core, sources, trimmer_),
        turn_((core.rules.phases ? make_node_turn : make_browser_turn)(core, sources, limits_)) {}

  RunResult run(const Slice& slice) try {
    Dispatcher& dispatcher = core_.dispatcher;
    if (dispatcher.running) misuse("the loop is already running; a callback cannot run it again");
    const OnExit end([this] {
      limits_.set_stopping(false);
      end_run();
    });
    const EnteredOwner entered(core_.owners.root);
    const EnteredLocals no_values(Locals(nullptr));
    limits_.begin(slice, core_.clock.simulated());
    core_.mailbox->posts.set_stopped(limits_.stopping());
    begin_run(slice.site);
    if (slice.is_step && !core_.agenda.alive()) sources_.watchers.poll();

    if (!turn_->inside_batch() && !dispatcher.checkpoint.over_budget() &&
        !dispatcher.checkpoint.interrupted())
      dispatcher.checkpoint.run();
    StopReason reason = run_turns();
    while (reason == StopReason::finished && slice.calls_before_exit && call_before_exit())
      reason = run_turns();
    dispatcher.set_activity(Activity::housekeeping);  // The last task may have been late or long.
    if (core_.agenda.observer != nullptr && !slice.is_step) core_.agenda.observer->finish_reports();
    while (dispatcher.deliver_reports() && reason == StopReason::finished) reason = run_turns();
    if (reason == StopReason::stopped) dispatcher.checkpoint.make_queued_reports();
    return {reason, reason != StopReason::finished && core_.agenda.alive()};
  } catch (...) {
    // Flush streams, since a logged line may be the only clue to the error.
    if (!core_.dispatcher.running) core_.dispatcher.checkpoint.run_own_steps();
    throw;
  }

  RunResult step(Slice slice) {
    slice.is_step = true;
    if (!core_.dispatcher.running) return run(slice);
    nested_ = true;
    if (embedded_) embedded_->on_nested_step();
    return {StopReason::nested, true};
  }

  /// Runs a checkpoint outside any turn, and also the frame in progress if `with_frame` is true. If
  /// they cannot run now, the turn runs them later.
  void run_for_application(Site site, bool with_frame) {
    Dispatcher& dispatcher = core_.dispatcher;
    if (dispatcher.running || turn_->inside_batch()) return;
    const OnExit end([this] { end_run(); });
    const EnteredOwner entered(core_.owners.root);
    const EnteredLocals no_values(Locals(nullptr));
    begin_run(site);
    do {
      dispatcher.checkpoint.run();
    } while (with_frame && sources_.frames.under_way() && sources_.frames.run_next());
    dispatcher.set_activity(Activity::housekeeping);
    dispatcher.deliver_reports();
  }

  TimePoint next_step_time() const noexcept {
    return nested_ ? never : waiting_.next_step().loop_time;
  }

  /// Stops the current run, or the next run if the loop is not running.
  void stop() noexcept {
    limits_.set_stopping(true);
    core_.mailbox->posts.set_stopped(true);
  }

  /// Called when a callback destroys the `Loop`, which is valid only if it has called `exit`.
  void abort_if_callback_returns() noexcept {
    has_lost_its_loop_ = true;
    stop();
  }

  void cancel_stop() noexcept { limits_.set_stopping(false); }
  /// Called after all work has been discarded.
  void reset() noexcept { turn_->reset(); }

  void set_before_exit(std::function<void()> hook, Site site) noexcept {
    before_exit_.swap(hook);
    before_exit_site_ = site;
  }

  /// From the first call on, the loop is embedded: the application waits on this descriptor.
  int export_descriptor() {
    if (!embedded_) embedded_.emplace(core_, sources_.watchers.epoll, trimmer_, waiting_);
    return embedded_->descriptor();
  }
  void leave_outer_loop() noexcept { embedded_.reset(); }

 private:
  /// The state of the turns that one step runs for unreferenced work.
  struct LastTurns {
    /// Work that falls due after this time is left to the next step.
    TimePoint began = never;
    bool made_progress = true;
  };

  StopReason run_turns() {
    const Agenda& agenda = core_.agenda;
    const Slice& slice = limits_.slice();
    LastTurns last_turns;
    while (true) {
      const bool pause = limits_.must_pause() && !turn_->inside_batch();
      if (pause && limits_.stopping()) return StopReason::stopped;
      if (!agenda.alive() && !turn_->inside_batch() && (pause || turn_->at_exit())) {
        if (!pause && slice.is_step && run_unreferenced_turn(last_turns)) continue;
        turn_->reset();
        trimmer_.after_run();
        return StopReason::finished;
      }
      if (pause) return StopReason::budget_spent;

      const bool must_wait = turn_->run() == Turn::Next::wait;
      if (slice.one_turn && limits_.made_progress() && !limits_.stopping() && agenda.alive())
        return StopReason::budget_spent;
      if (!must_wait) {
        waiting_.on_turn_end(slice);
      } else if (agenda.alive() && !limits_.must_pause()) {
        const auto time_is_up = [&] {
          return slice.end != never && core_.clock.now() >= slice.end;
        };
        if (time_is_up() || !waiting_.wait(slice))
          return time_is_up() ? StopReason::budget_spent : StopReason::idle;
      }
    }
  }

  /// Calls the before-exit hook, and returns whether the loop then has more to do.
  bool call_before_exit() {
    if (!before_exit_) return false;
    core_.dispatcher.run({Source::hook, before_exit_site_}, before_exit_);
    core_.dispatcher.checkpoint.run();
    return core_.agenda.alive();
  }

  /// Returns false if no unreferenced work was due.
  bool run_unreferenced_turn(LastTurns& turns) {
    Agenda& agenda = core_.agenda;
    // Under Node an unreferenced immediate does not wake the loop, and so is not marked as ready.
    const TimePoint due =
        core_.queues.size(Source::immediate) != 0 ? TimePoint() : agenda.unreferenced_due();
    if (due == never || !turns.made_progress) return false;
    if (limits_.slice().one_turn && limits_.made_progress()) return false;
    if (turns.began == never) turns.began = core_.clock.now();
    if (due > turns.began) return false;
    const std::uint64_t before = core_.dispatcher.progress();
    ++agenda.alive_count;
    const OnExit release([&] { --agenda.alive_count; });
    limits_.go_turn_by_turn();
    turn_->run();
    turns.made_progress = core_.dispatcher.progress() != before;
    return true;
  }

  void begin_run(Site site) {
    if (!core_.resources.watches_for_exit) watch_for_exit();
    core_.dispatcher.running = core_.resources.watches_for_exit = true;
    core_.mailbox->posts.set_running(true);
    sources_.watchers.forget_last_poll();
    if (Observer* observer = core_.agenda.observer) observer->on_run(site);
    if (embedded_) embedded_->on_run_begin();
  }

  void end_run() noexcept {
    if (has_lost_its_loop_) abort_for_destroying("a Loop", "while running");
    sources_.watchers.send_replies();
    core_.dispatcher.running = nested_ = false;
    core_.mailbox->posts.set_running(false);
    core_.dispatcher.set_activity(Activity::application);
    core_.dispatcher.source = Source::script;
    if (embedded_) embedded_->on_run_end();
  }

  Core& core_;
  WorkSources& sources_;
  MemoryTrimmer trimmer_{core_};
  Waiting waiting_;
  std::optional<EmbeddedWaiting> embedded_;
  RunLimits limits_{core_};
  std::unique_ptr<Turn> turn_;
  std::function<void()> before_exit_;
  Site before_exit_site_;
  /// True if `step` was called during the current run.
  bool nested_ = false;
  bool has_lost_its_loop_ = false;
};

}  // namespace tickloop::detail
