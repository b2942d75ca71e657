// Decides when a busy browser loop looks at the clock and polls its descriptors, which cost more
// than a task does. It looks when the timer lane has rung, and by itself at least every 64 tasks.
// Loop thread only.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

#include "loop/engine.hpp"

namespace tickloop::detail {

class Lookout {
 public:
  explicit Lookout(Engine& engine) noexcept : engine_(engine) {}

  [[nodiscard]] bool anything_to_see() const noexcept {
    return engine_.has_deadline() || engine_.poller.watching();
  }

  bool time_to_look() noexcept {
    if (!anything_to_see()) return false;
    count_tasks(1);
    return until_look_ == 0 || engine_.next_deadline() < known_deadline_ ||
           engine_.sleeper.bell_rang();
  }

  /// At least 1.
  [[nodiscard]] std::size_t tasks_until_look() const noexcept {
    return anything_to_see() ? std::max<std::size_t>(until_look_, 1) : unlimited;
  }
  void count_tasks(std::size_t count) noexcept { until_look_ -= std::min(until_look_, count); }

  /// Starts a batch of the timers that are due, and a frame if one is.
  void look() {
    using namespace std::chrono_literals;
    const TimePoint now = engine_.clock.now();
    engine_.collect_timers(now);
    engine_.frames.begin_if_due(now);
    known_deadline_ = engine_.next_deadline();
    if (engine_.poller.watching()) poll_now_and_then(now);
    until_look_ = 1;
    if (engine_.clock.simulated()) return;

    const bool quick_tasks = now - std::exchange(last_look_, now) < 20us;
    const bool deadline_is_far = known_deadline_ > now + 100us;
    const bool only_timers = engine_.timers.in_batch() && engine_.frames.due() == never;
    stride_ = quick_tasks && deadline_is_far && engine_.has_ready_work()
                  ? std::min(stride_ * 2, longest_stride)
                  : 1;
    until_look_ = only_timers ? std::min(engine_.timers.batch_size(), longest_stride) : stride_;
    engine_.sleeper.hear_bell();
    if (stride_ == longest_stride) engine_.sleeper.set_alarm(known_deadline_, now);
  }

 private:
  static constexpr std::size_t longest_stride = 64;

  void poll_now_and_then(TimePoint now) {
    const bool is_time =
        engine_.clock.simulated() || now - last_poll_ >= std::chrono::microseconds(50);
    if (!is_time) return;
    last_poll_ = now;
    engine_.poller.poll_unless_fresh();
  }

  Engine& engine_;
  std::size_t stride_ = 1;
  std::size_t until_look_ = 0;
  TimePoint last_look_;
  TimePoint last_poll_;
  TimePoint known_deadline_ = never;
};

}  // namespace tickloop::detail
