// The browser's turn: one callback, then a checkpoint. docs/ordering.md has its diagram.
#include <algorithm>

#include "schedule/turn.hpp"

namespace tickloop::detail {
namespace {

class BrowserTurn final : public Turn {
 public:
  BrowserTurn(Core& core, WorkSources& sources, const RunLimits& limits) noexcept
      : core_(core), sources_(sources), limits_(limits) {}

  Next run() override {
    Core& core = core_;
    do {
      if (core.agenda.next_deadline() != never || sources_.watchers.any()) [[unlikely]]
        check_clock();
      const SourceMask ready = core.agenda.ready();
      if (!(run_frame_callback(ready) || run_task(ready) || run_when_out_of_tasks())) [[unlikely]]
        return Next::wait;
      core.dispatcher.checkpoint.run();
      core.dispatcher.deliver_reports();
    } while (limits_.may_go_on());
    return Next::go_on;
  }

  void reset() noexcept override {
    later_in_rotation_ = rotating;
    hooks_have_run_ = false;
  }

 private:
  static constexpr SourceMask urgent = mask_of(BrowserRole::urgent);
  static constexpr SourceMask rotating = mask_of(BrowserRole::rotating);
  static constexpr SourceMask background = mask_of(BrowserRole::background);

  /// As in Chromium, a timer that falls due queues behind the tasks that are already posted, but
  /// only if there are at most this many: a backlog must not hold timers up.
  static constexpr std::size_t most_posts_before_timers = 16;

  /// Called after each task while there is a deadline or a watched descriptor, since any task may
  /// be slow.
  [[gnu::noinline]] void check_clock() {
    const TimePoint now = core_.promises.recent_time.time = core_.clock.now();
    sources_.watchers.send_replies_if_due(now);
    if (sources_.timers.collect(now)) {
      const std::size_t posted = core_.queues.size(Source::posted);
      posts_before_timers_ =
          posted <= std::min(most_posts_before_timers, core_.rules.phase_cap) ? posted : 0;
    }
    if (sources_.frames.due() <= now && !frame_must_wait(now)) sources_.frames.begin_if_due(now);
    sources_.watchers.poll_if_due(now);
  }

  /// As in Chromium, urgent tasks run before a frame, until the frame is 100 ms late.
  bool frame_must_wait(TimePoint now) const noexcept {
    return (core_.agenda.ready() & urgent) != 0 && urgent_streak_ < core_.rules.phase_cap &&
           now - sources_.frames.due() < 100ms;
  }

  // Each step runs at most one callback, and returns whether a checkpoint is to follow.

  bool run_frame_callback(SourceMask ready) {
    if ((ready & bit_of(Source::frame)) == 0) [[likely]]
      return false;
    return sources_.frames.run_next();
  }

  [[gnu::always_inline]] bool run_task(SourceMask ready) {
    if ((ready & urgent) != 0) [[unlikely]] {
      if (urgent_streak_ < core_.rules.phase_cap) return run_urgent();
    }
    urgent_streak_ = 0;
    while ((ready & rotating) != 0) [[likely]] {
      const SourceMask candidates =
          (ready & later_in_rotation_) != 0 ? ready & later_in_rotation_ : ready;
      const SourceMask chosen = candidates & -candidates;  // The lowest bit.
      if (run_rotating(chosen)) [[likely]]
        return true;
      ready &= ~chosen;  // The source's timers were cleared, or a post to it is still in progress.
    }
    if ((ready & urgent) != 0) return run_urgent();
    if ((ready & background) != 0) return run_task_of(first_row_of(ready & background).source);
    if (!core_.queues.has_task(Source::hook)) later_in_rotation_ = rotating;
    return false;
  }

  [[gnu::noinline]] bool run_when_out_of_tasks() {
    if (core_.promises.needs_checkpoint) return true;
    if (!std::exchange(hooks_have_run_, true) || sources_.phase_hooks.has_idle_hook())
      sources_.phase_hooks.queue_all();
    if (!core_.queues.has_task(Source::hook)) return sources_.idle.run_next();
    core_.dispatcher.run_task(Source::hook);
    return true;
  }

  [[gnu::noinline]] bool run_urgent() {
    ++urgent_streak_;
    return run_task_of(first_row_of(core_.agenda.ready() & urgent).source);
  }

  /// Unrolls into one predictable branch for each source. Indexing by source would stall the CPU.
  template <SourceMask Untried = rotating>
  [[gnu::always_inline]] bool run_rotating(SourceMask chosen) {
    constexpr SourceMask bit = std::bit_floor(Untried);
    constexpr Source source = first_row_of(bit).source;
    if constexpr (Untried != bit) {
      if (chosen != bit) [[unlikely]]
        return run_rotating < Untried & ~bit > (chosen);
    }
    later_in_rotation_ = rotating & ~(2 * bit - 1);
    return source == Source::timer ? run_timer() : run_task_of(source);
  }

  [[gnu::always_inline]] bool run_task_of(Source source) {
    if (!core_.queues.has_task(source)) [[unlikely]]
      return false;
    hooks_have_run_ = false;
    core_.dispatcher.run_task(source);
    return true;
  }

  /// The timers keep their place in the rotation for a whole batch.
  [[gnu::noinline]] bool run_timer() {
    if (posts_before_timers_ > 0) {
      --posts_before_timers_;
      later_in_rotation_ = rotating;
      if (run_task_of(Source::posted)) return true;
    }
    if (!sources_.timers.has_next()) return false;
    const OnExit keep_place([this] {
      const bool keeps = sources_.timers.in_batch() && ++timer_streak_ < core_.rules.phase_cap;
      later_in_rotation_ = keeps ? rotating : rotating & ~bit_of(Source::timer);
      if (!keeps) timer_streak_ = 0;
    });
    hooks_have_run_ = false;
    sources_.timers.run_next();
    return true;
  }

  Core& core_;
  WorkSources& sources_;
  const RunLimits& limits_;
  /// The sources that have yet to get their turn in this rotation.
  SourceMask later_in_rotation_ = rotating;
  std::size_t posts_before_timers_ = 0;
  std::size_t timer_streak_ = 0;
  std::size_t urgent_streak_ = 0;
  /// Whether the phase hooks have run since the last task.
  bool hooks_have_run_ = false;
};

}  // namespace

std::unique_ptr<Turn> make_browser_turn(Core& core, WorkSources& sources, const RunLimits& limits) {
  return std::make_unique<BrowserTurn>(core, sources, limits);
}

}  // namespace tickloop::detail
