// The browser's turn: one task, then a checkpoint, then a rendering step if one is due.
#include <algorithm>
#include <array>

#include "loop/engine.hpp"
#include "loop/lookout.hpp"

namespace tickloop::detail {
namespace {

class BrowserTurn final : public Turn {
 public:
  explicit BrowserTurn(Engine& engine) noexcept : engine_(engine), lookout_(engine) {}

  bool run() override {
    do {
      if (lookout_.anything_to_see()) look();
      if (!(render() || run_task() || run_when_out_of_tasks())) return false;
      engine_.checkpoint.run();
      engine_.timers.leave_timer();
      engine_.deliver_reports();
    } while (engine_.may_go_on());
    return true;
  }

  void reset() noexcept override {
    next_ = 0;
    prepared_ = false;
  }

 private:
  /// These take turns, so that none starves another. The timers' turn is a whole batch.
  static constexpr std::array rotation{Source::timer,   Source::input, Source::io,
                                       Source::pending, Source::close, Source::posted};

  /// In Chromium a timer that falls due queues behind the tasks that are already posted. So it does
  /// here, unless there are more than this: a backlog must not hold timers up.
  static constexpr std::size_t longest_head_start = 16;

  // Each step says whether it ran a callback. It runs only one that needs a checkpoint.

  bool render() { return engine_.frames.under_way() && engine_.frames.run_next(); }

  [[gnu::always_inline]] bool run_task() {
    const Sources others = engine_.others_ready();
    if (others == 0) [[likely]] {
      next_ = urgent_streak_ = 0;
      return run_from(Source::posted);
    }
    return choose_task();
  }

  [[gnu::noinline]] bool choose_task() {
    if (urgent_streak_ < engine_.options.phase_cap && run_urgent()) return true;
    urgent_streak_ = 0;
    for (std::size_t tried = 0; tried < rotation.size(); ++tried) {
      const Source source = rotation[next_];
      next_ = (next_ + 1) % rotation.size();
      if (source == Source::timer ? run_timer() : run_from(source)) return true;
    }
    return run_urgent() || run_from(Source::background);
  }

  bool run_urgent() {
    if (!engine_.has_task(Source::user_blocking)) return false;
    ++urgent_streak_;
    return run_from(Source::user_blocking);
  }

  bool run_timer() {
    if (!engine_.timers.in_batch()) return false;
    if (head_start_ > 0) {
      --head_start_;
      next_ = 0;
      if (run_from(Source::posted)) return true;
    }
    if (!engine_.timers.has_next()) return false;
    const OnExit keep_the_turn([this] {
      const bool keeps = engine_.timers.in_batch() && ++timer_streak_ < engine_.options.phase_cap;
      next_ = keeps ? 0 : 1;
      if (!keeps) timer_streak_ = 0;
    });
    prepared_ = false;
    engine_.run_timer();
    return true;
  }

  [[gnu::always_inline]] bool run_from(Source source) {
    if (!engine_.has_task(source)) return false;
    prepared_ = false;
    engine_.run_task(source);
    return true;
  }

  [[gnu::noinline]] bool run_when_out_of_tasks() {
    if (engine_.checkpoint.has_work()) return true;
    if (!std::exchange(prepared_, true) || engine_.phase_hooks.forbid_waiting())
      engine_.phase_hooks.queue_all();
    if (!engine_.has_task(Source::hook)) return engine_.idle.run_next();
    engine_.run_task(Source::hook);
    return true;
  }

  [[gnu::noinline]] void look() {
    const bool was_in_batch = engine_.timers.in_batch();
    lookout_.look();
    if (was_in_batch || !engine_.timers.in_batch()) return;
    const std::size_t posted = engine_.waiting(Source::posted);
    head_start_ = posted <= std::min(longest_head_start, engine_.options.phase_cap) ? posted : 0;
  }

  Engine& engine_;
  Lookout lookout_;
  /// The place in `rotation` to try first.
  std::size_t next_ = 0;
  std::size_t head_start_ = 0;
  std::size_t timer_streak_ = 0;
  std::size_t urgent_streak_ = 0;
  /// The prepare hooks have run since the last task.
  bool prepared_ = false;
};

}  // namespace

std::unique_ptr<Turn> make_browser_turn(Engine& engine) {
  return std::make_unique<BrowserTurn>(engine);
}

}  // namespace tickloop::detail
