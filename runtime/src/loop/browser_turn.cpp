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
    if (time_to_look()) look_at_clock();
    if (run_task()) return true;
    if (!engine_.has_deadline()) return false;
    look_at_clock();
    return run_task();
  }

  void reset() noexcept override { next_source_ = 0; }

 private:
  /// The sources that take turns, so that none starves another. The timers' turn is a whole batch.
  static constexpr std::array sources{Source::timer, Source::io, Source::posted};
  static constexpr int longest_stride = 64;

  bool run_task() {
    if (!run_in_rotation()) return false;
    engine_.checkpoint.run();
    engine_.timers.leave_timer();
    return true;
  }

  bool run_in_rotation() {
    if (next_source_ == 0 && run_timer()) return true;
    if (next_source_ <= 1 && run_from<1>()) return true;
    if (run_from<2>()) return true;
    return next_source_ != 0 && (run_timer() || run_from<1>());
  }

  bool run_timer() {
    const Callback* timer = engine_.timers.next();
    if (timer == nullptr) return false;
    const OnExit pass([this] { next_source_ = engine_.timers.in_batch() ? 0 : 1; });
    engine_.run_timer(*timer);
    return true;
  }

  template <std::size_t Index>
  bool run_from() {
    if (!engine_.has_task(sources[Index])) return false;
    next_source_ = (Index + 1) % sources.size();
    engine_.run_task(sources[Index]);
    return true;
  }

  /// A clock read costs more than a task, so a busy loop does not look after each.
  bool time_to_look() noexcept {
    return engine_.has_deadline() &&
           (--until_look_ <= 0 || engine_.next_deadline() < known_deadline_ ||
            engine_.sleeper.bell_rang());
  }

  void look_at_clock() {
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
  std::size_t next_source_ = 0;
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
