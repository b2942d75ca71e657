// Runs turns until the loop is empty or the slice is over, and waits between them. Loop thread
// only.
#pragma once

#include <memory>

#include "core/memory_trimmer.hpp"
#include "core/waiting.hpp"
#include "schedule/turn.hpp"

namespace tickloop::detail {

class Scheduler {
 public:
  Scheduler(Core& core, WorkSources& sources, MemoryTrimmer& trimmer, Waiting& waiting)
      : core_(core),
        sources_(sources),
        trimmer_(trimmer),
        waiting_(&waiting),
        turn_((core.rules.phases ? make_node_turn : make_browser_turn)(core, sources, limits_)) {}

  RunResult run(const Slice& slice) {
    Dispatcher& dispatcher = core_.dispatcher;
    if (std::exchange(dispatcher.running, true))
      misuse("the loop is already running; a callback cannot run it again");
    const OnExit end([this] { end_run(); });
    const EnteredOwner no_owner(nullptr);
    limits_.begin(slice, waiting_->counts_turns());
    core_.mailbox->posts.set_stopped(limits_.stopping());
    core_.mailbox->posts.set_running(true);
    sources_.watchers.forget_last_poll();
    if (Observer* observer = core_.agenda.observer) observer->on_run(slice.site);
    waiting_->on_run_begin();

    if (!turn_->inside_batch() && !dispatcher.checkpoint.over_budget()) dispatcher.checkpoint.run();
    StopReason reason = run_turns();
    dispatcher.set_activity(Activity::housekeeping);  // The last task may have been late or long.
    while (dispatcher.deliver_reports() && reason == StopReason::finished) reason = run_turns();
    if (reason == StopReason::stopped) dispatcher.checkpoint.make_queued_reports();
    return {reason, reason != StopReason::finished && core_.agenda.alive()};
  }

  /// Ends the present run, or else the next.
  void stop() noexcept {
    limits_.set_stopping(true);
    core_.mailbox->posts.set_stopped(true);
  }

  void cancel_stop() noexcept { limits_.set_stopping(false); }
  /// All work has been discarded.
  void reset() noexcept { turn_->reset(); }

  Waiting& waiting() const noexcept { return *waiting_; }
  void set_waiting(Waiting& waiting) noexcept { waiting_ = &waiting; }

 private:
  StopReason run_turns() {
    const Agenda& agenda = core_.agenda;
    const Slice& slice = limits_.slice();
    while (true) {
      const bool pause = limits_.must_pause() && !turn_->inside_batch();
      if (pause && limits_.stopping()) return StopReason::stopped;
      if (!agenda.alive() && !turn_->inside_batch() && (pause || turn_->at_exit())) {
        turn_->reset();
        trimmer_.after_run();
        return StopReason::finished;
      }
      if (pause) return StopReason::budget_spent;

      const bool must_wait = turn_->run() == Turn::Next::wait;
      if (slice.one_turn && limits_.made_progress() && !limits_.stopping() && agenda.alive())
        return StopReason::budget_spent;
      if (!must_wait) {
        waiting_->on_turn_end(slice);
      } else if (agenda.alive() && !limits_.must_pause()) {
        const auto time_is_up = [&] {
          return slice.end != never && core_.clock.now() >= slice.end;
        };
        if (time_is_up() || !waiting_->wait(slice))
          return time_is_up() ? StopReason::budget_spent : StopReason::idle;
      }
    }
  }

  void end_run() noexcept {
    core_.dispatcher.running = false;
    limits_.set_stopping(false);
    core_.mailbox->posts.set_running(false);
    core_.dispatcher.set_activity(Activity::host);
    core_.dispatcher.source = Source::script;
    waiting_->on_run_end();
  }

  Core& core_;
  WorkSources& sources_;
  MemoryTrimmer& trimmer_;
  Waiting* waiting_;
  RunLimits limits_{core_};
  std::unique_ptr<Turn> turn_;
};

}  // namespace tickloop::detail
