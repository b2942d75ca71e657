// The browser's turn: one task, then a checkpoint.
#include <algorithm>
#include <array>
#include <bit>

#include "loop/engine.hpp"

namespace tickloop::detail {
namespace {

using namespace std::chrono_literals;

class BrowserTurn final : public Turn {
 public:
  explicit BrowserTurn(Engine& engine) noexcept : engine_(engine) {}

  bool run() override {
    do {
      if (time_to_look()) look_at_clock();
      if (!run_task() && !run_late_timer()) return false;
    } while (engine_.may_go_on());
    return true;
  }

  void reset() noexcept override { next_ = Next::timers; }

 private:
  /// The sources take turns, so that none starves another. The timers' turn is a whole batch.
  enum class Next : std::uint8_t { timers, io, posted };
  static constexpr int longest_stride = 64;

  [[gnu::always_inline]] bool run_task() {
    if (engine_.timers.in_batch() || engine_.has_task(Source::io)) [[unlikely]] {
      if (!run_in_rotation()) return false;
    } else if (!run_from(Source::posted, Next::timers)) {
      return false;
    }
    engine_.checkpoint.run();
    engine_.timers.leave_timer();
    return true;
  }

  [[gnu::noinline]] bool run_in_rotation() {
    if (next_ == Next::timers && run_timer()) return true;
    if (next_ <= Next::io && run_from(Source::io, Next::posted)) return true;
    return run_from(Source::posted, Next::timers) || run_timer() ||
           run_from(Source::io, Next::posted);
  }

  [[gnu::noinline]] bool run_late_timer() {
    if (!engine_.has_deadline()) return false;
    look_at_clock();
    return run_task();
  }

  bool run_timer() {
    if (!engine_.timers.has_next()) return false;
    const OnExit pass([this] { next_ = engine_.timers.in_batch() ? Next::timers : Next::io; });
    engine_.run_timer();
    return true;
  }

  [[gnu::always_inline]] bool run_from(Source source, Next next) {
    if (!engine_.has_task(source)) return false;
    next_ = next;
    engine_.run_task(source);
    return true;
  }

  /// A clock read costs more than a task, so a busy loop does not look after each.
  bool time_to_look() noexcept {
    return engine_.has_deadline() &&
           (--until_look_ <= 0 || engine_.next_deadline() < known_deadline_ ||
            engine_.sleeper.bell_rang());
  }

  [[gnu::noinline]] void look_at_clock() {
    const TimePoint now = engine_.clock.now();
    engine_.timers.collect(now);
    known_deadline_ = engine_.next_deadline();
    if (engine_.clock.simulated()) return;

    const bool quick_tasks = now - std::exchange(last_look_, now) < 20us;
    const bool deadline_is_far = known_deadline_ > now + 100us;
    stride_ = quick_tasks && deadline_is_far ? std::min(stride_ * 2, longest_stride) : 1;
    until_look_ = engine_.timers.in_batch() ? longest_stride : stride_;
    engine_.sleeper.hear_bell();
    if (stride_ == longest_stride) engine_.sleeper.set_alarm(known_deadline_, now);
  }

  Engine& engine_;
  Next next_ = Next::timers;
  int stride_ = 1;
  int until_look_ = 0;
  TimePoint last_look_;
  TimePoint known_deadline_ = never;
};

}  // namespace

std::unique_ptr<Turn> make_browser_turn(Engine& engine) {
  return std::make_unique<BrowserTurn>(engine);
}

}  // namespace tickloop::detail
