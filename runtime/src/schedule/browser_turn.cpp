// The browser's turn: one callback, then a checkpoint. docs/ordering.md has its diagram.
#include <algorithm>

#include "schedule/turn.hpp"

namespace tickloop::detail {
namespace {

class BrowserTurn final : public Turn {
 public:
  BrowserTurn(Core& core, WorkSources& sources, const RunLimits& limits) noexcept
      : core_(core), sources_(sources), limits_(limits) {}

  bool run() override {
    do {
      if (core_.agenda.next_deadline() != never || sources_.watchers.any()) check_clock();
      const bool ran = run_frame_callback() || run_task() || run_when_out_of_tasks();
      if (!ran) return false;
      core_.dispatcher.checkpoint.run();
      sources_.timers.reset_nesting();
      core_.dispatcher.deliver_reports();
    } while (limits_.may_go_on());
    return true;
  }

  void reset() noexcept override {
    later_in_rotation_ = rotating;
    hooks_have_run_ = false;
  }

 private:
  static constexpr SourceMask urgent = mask_of(BrowserRole::urgent);
  static constexpr SourceMask rotating = mask_of(BrowserRole::rotating);
  static constexpr SourceMask background = mask_of(BrowserRole::background);

  /// In Chromium a timer that falls due queues behind the tasks that are already posted. So it does
  /// here, unless there are more than this: a backlog must not hold timers up.
  static constexpr std::size_t most_posts_before_timers = 16;

  /// Any task may be slow, so this follows each one while something waits for a time or a
  /// descriptor.
  [[gnu::noinline]] void check_clock() {
    const TimePoint now = core_.clock.now();
    if (sources_.timers.collect(now)) {
      const std::size_t posted = core_.queues.size(Source::posted);
      posts_before_timers_ =
          posted <= std::min(most_posts_before_timers, core_.rules.phase_cap) ? posted : 0;
    }
    sources_.frames.begin_if_due(now);
    sources_.watchers.poll_now_and_then(now);
  }

  // Each step runs at most one callback, and says whether a checkpoint is to follow.

  bool run_frame_callback() { return sources_.frames.under_way() && sources_.frames.run_next(); }

  [[gnu::always_inline]] bool run_task() {
    SourceMask ready = core_.agenda.ready() & (urgent | rotating | background);
    while (ready != 0) {
      const Source source = choose(ready);
      if (source == Source::timer ? run_timer() : run_task_of(source)) return true;
      ready &= ~bit_of(source);  // Its timers were cleared, or its post is not complete.
    }
    later_in_rotation_ = rotating;
    urgent_streak_ = 0;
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

  [[gnu::always_inline]] Source choose(SourceMask ready) noexcept {
    const bool was_capped = urgent_streak_ >= core_.rules.phase_cap;
    if ((ready & urgent) != 0 && (!was_capped || (ready & rotating) == 0)) {
      urgent_streak_ = was_capped ? 1 : urgent_streak_ + 1;
      return first_row_of(ready & urgent).source;
    }
    urgent_streak_ = 0;
    if ((ready & rotating) == 0) return first_row_of(ready).source;
    const SourceMask candidates =
        ready & ((ready & later_in_rotation_) != 0 ? later_in_rotation_ : rotating);
    later_in_rotation_ = rotating & ~(candidates ^ (candidates - 1));  // The bits above the lowest.
    return first_row_of(candidates).source;
  }

  [[gnu::always_inline]] bool run_task_of(Source source) {
    if (!core_.queues.has_task(source)) return false;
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
  /// The sources that come before the rotation starts again.
  SourceMask later_in_rotation_ = rotating;
  std::size_t posts_before_timers_ = 0;
  std::size_t timer_streak_ = 0;
  std::size_t urgent_streak_ = 0;
  /// Since the last task.
  bool hooks_have_run_ = false;
};

}  // namespace

std::unique_ptr<Turn> make_browser_turn(Core& core, WorkSources& sources, const RunLimits& limits) {
  return std::make_unique<BrowserTurn>(core, sources, limits);
}

}  // namespace tickloop::detail
