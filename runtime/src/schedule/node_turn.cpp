// Node's turn: a round of phases. docs/ordering.md has its diagram.
#include <algorithm>
#include <cstdint>

#include "schedule/turn.hpp"

namespace tickloop::detail {
namespace {

class NodeTurn final : public Turn {
 public:
  NodeTurn(Core& core, WorkSources& sources, const RunLimits& limits) noexcept
      : core_(core), sources_(sources), limits_(limits) {}

  // Each phase returns true when it is complete, and false if the turn must be suspended. When the
  // turn resumes, the completed phases do nothing.
  Next run() override {
    do {
      // clang-format off
      const bool completed = timers()
                          && still_alive()
                          && tasks<NodePhase::pending>()
                          && idle_and_prepare()
                          && wait_unless_ready()
                          && tasks<NodePhase::poll>()
                          && check()
                          && render()
                          && tasks<NodePhase::close>();
      // clang-format on
      if (!completed) return std::exchange(must_wait_, false) ? Next::wait : Next::go_on;
      phase_ = NodePhase::timers;
      first_turn_ = false;
    } while (limits_.may_go_on());
    return Next::go_on;
  }

  void reset() noexcept override {
    phase_ = NodePhase::timers;
    sources_done_ = 0;
    begun_ = inside_batch_ = has_thrown_ = false;
    first_turn_ = true;
  }

  // Both Node versions check before the first turn whether anything is referenced. After that, Node
  // 10 checks before the timers, and Node 20 after them.
  bool at_exit() const noexcept override {
    const bool after_timers = core_.rules.exits_after_timers && !first_turn_;
    return !begun_ && phase_ == (after_timers ? NodePhase::pending : NodePhase::timers);
  }

  bool inside_batch() const noexcept override { return inside_batch_; }

 private:
  /// Limits for one poll phase, since other threads can flood these two sources. Like a
  /// `MessagePort`, the poll phase also runs the posts that are made during it.
  static constexpr std::size_t most_completions = 256;
  static constexpr std::size_t most_messages = 1000;

  bool timers() {
    if (phase_ > NodePhase::timers) return true;
    Timers& timers = sources_.timers;
    if (!begun_) {
      if (!checkpoint().interrupted()) checkpoint().run();  // Work left over by the budget.
      if (core_.agenda.next_deadline() != never || sources_.watchers.any()) {
        began_at_ = core_.promises.recent_time.time = core_.clock.now();
        progress_at_beginning_ = core_.dispatcher.progress();
        timers.collect(began_at_);
      }
      begin(unlimited);
    }
    while (left_ > 0 && timers.has_next()) {
      const bool alone = core_.rules.batches && timers.next_runs_alone();
      run_in_batch([&] { timers.run_next(); });
      if (!(alone ? after_lone_timer() : after_callback(timers.list_continues() && left_ > 0)))
        return false;
      // Node 10 re-enters a timer list until its checkpoint ends without an exception.
      while (core_.rules.batches && !alone && !inside_batch_ && checkpoint().interrupted())
        checkpoint().run();
    }
    return finish();
  }

  bool still_alive() const noexcept { return !at_exit() || core_.agenda.alive(); }

  bool idle_and_prepare() {
    if (phase_ == NodePhase::prepare && !begun_) sources_.phase_hooks.queue_all();
    return tasks<NodePhase::prepare>();
  }

  /// The poll phase blocks only when nothing is queued or due. If an idle callback is waiting, it
  /// runs instead.
  bool wait_unless_ready() {
    if (phase_ > NodePhase::wait) return true;
    const TimePoint due = core_.agenda.next_deadline();
    const bool is_idle = !core_.agenda.can_run() && (due == never || due > core_.clock.now());
    if (is_idle) {
      must_wait_ = core_.agenda.alive() && !sources_.idle.run_next();
      if (must_wait_) return false;
      checkpoint().run();
    }
    if (sources_.watchers.any()) poll_descriptors();
    phase_ = NodePhase::poll;
    return core_.dispatcher.source != Source::idle || !limits_.must_pause();
  }

  /// Skips polls that cannot change the order, which would dominate a chain of short callbacks.
  void poll_descriptors() {
    // Another thread may have written to a descriptor just before it posted.
    if (core_.dispatcher.progress() != progress_at_beginning_ ||
        core_.mailbox->posts.has_backlog()) {
      sources_.watchers.poll_if_code_ran();
    } else {
      sources_.watchers.poll_unless_turn_was_quick(began_at_);
    }
  }

  bool check() {
    if (phase_ > NodePhase::check) return true;
    if (!begun_) {
      if (checkpoint().interrupted() &&
          (!core_.rules.batches || !core_.queues.has_task(Source::immediate)))
        checkpoint().run();
      begin(core_.queues.size(Source::immediate));
    }
    while (left_ > 0 && core_.queues.has_task(Source::immediate)) {
      run_in_batch([this] { core_.dispatcher.run_task(Source::immediate); });
      // If the last immediate threw, Node continues the batch with the immediates set meanwhile.
      if (has_thrown_ && left_ == 0) begin(core_.queues.size(Source::immediate));
      if (!after_callback(left_ > 0)) return false;
    }
    return finish();
  }

  bool render() {
    if (phase_ > NodePhase::render) return true;
    Frames& frames = sources_.frames;
    if (!std::exchange(begun_, true) && frames.due() != never)
      frames.begin_if_due(core_.clock.now());
    while (frames.under_way() && frames.run_next()) {
      if (!after_callback(false)) return false;
    }
    return finish();
  }

  /// For each source of the phase in turn, runs the tasks that are queued when it is reached.
  template <NodePhase Phase>
  [[gnu::always_inline]] bool tasks() {
    if (phase_ > Phase) return true;
    if (!begun_ && (core_.agenda.ready() & mask_of_phase<Phase>) == 0) return finish();
    for (constexpr auto& sources = sources_of_phase<Phase>; sources_done_ < sources.size();
         ++sources_done_) {
      const Source source = sources[sources_done_];
      if ((begun_ || (core_.agenda.ready() & bit_of(source)) != 0) && !tasks_of(source))
        return false;
    }
    return finish();
  }

  bool tasks_of(Source source) {
    if (!begun_ && source == Source::io) core_.queues.hold_later_completions();
    if (!begun_) begin(tasks_to_take(source));
    while (left_ > 0 && core_.queues.has_task(source)) {
      --left_;
      const std::uint64_t exceptions = core_.dispatcher.exceptions();
      core_.dispatcher.run_task(source);
      if (core_.dispatcher.exceptions() != exceptions) [[unlikely]] {
        if (limits_.must_pause()) return false;
      } else if (!after_callback(false)) {
        return false;
      }
      if (sources_.watchers.holds_replies())
        sources_.watchers.send_replies_if_due(core_.clock.now());
    }
    sources_.watchers.send_replies();
    begun_ = false;
    return true;
  }

  std::size_t tasks_to_take(Source source) const noexcept {
    if (source == Source::posted) return std::max(core_.queues.local(source).size(), most_messages);
    return std::min(core_.queues.size(source), source == Source::io ? most_completions : unlimited);
  }

  Checkpoint& checkpoint() const noexcept { return core_.dispatcher.checkpoint; }

  /// Runs a timer or an immediate. Node 10 runs no checkpoint between two of them, and neither does
  /// Node 20 after one has thrown.
  template <class F>
  void run_in_batch(const F& run) {
    const std::uint64_t exceptions = core_.dispatcher.exceptions();
    --left_;
    inside_batch_ = true;
    run();
    const bool was_cleared = core_.dispatcher.source == Source::script;
    if (!was_cleared) has_thrown_ = core_.dispatcher.exceptions() != exceptions;
    // Node skips a cleared immediate entirely, so it must not resume an interrupted checkpoint.
    inside_batch_ =
        core_.rules.batches || has_thrown_ || (was_cleared && checkpoint().interrupted());
  }

  /// Returns false if the turn must be suspended.
  bool after_callback(bool batch_continues) {
    if (inside_batch_ && batch_continues) return true;
    inside_batch_ = has_thrown_ = false;
    checkpoint().run();
    core_.dispatcher.deliver_reports();
    return !limits_.must_pause();
  }

  /// An unreferenced timer in Node 10 has no list to re-enter, so an exception skips its
  /// checkpoint.
  bool after_lone_timer() {
    if (!has_thrown_) return after_callback(false);
    inside_batch_ = has_thrown_ = false;
    return !limits_.must_pause();
  }

  void begin(std::size_t callbacks) noexcept {
    begun_ = true;
    left_ = std::min(callbacks, core_.rules.phase_cap);
  }

  [[gnu::always_inline]] bool finish() {
    // An exception may have suspended the turn at the last callback of a batch.
    if (inside_batch_) [[unlikely]] {
      if (!after_callback(false)) return false;
    }
    phase_ = static_cast<NodePhase>(static_cast<int>(phase_) + 1);
    begun_ = false;
    sources_done_ = 0;
    return true;
  }

  Core& core_;
  WorkSources& sources_;
  const RunLimits& limits_;
  NodePhase phase_ = NodePhase::timers;
  TimePoint began_at_;
  std::uint64_t progress_at_beginning_ = 0;
  std::size_t sources_done_ = 0;
  /// Whether the current source has begun to run, and how many more callbacks it may run.
  bool begun_ = false;
  std::size_t left_ = 0;
  bool inside_batch_ = false;
  /// True if the batch's last callback threw.
  bool has_thrown_ = false;
  bool first_turn_ = true;
  bool must_wait_ = false;
};

}  // namespace

std::unique_ptr<Turn> make_node_turn(Core& core, WorkSources& sources, const RunLimits& limits) {
  return std::make_unique<NodeTurn>(core, sources, limits);
}

}  // namespace tickloop::detail
