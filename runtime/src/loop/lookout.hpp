// What a busy browser loop checks between two tasks. Any task may be slow, so while a timer, a
// frame or a descriptor waits, the loop reads the clock each time. Loop thread only.
#pragma once

#include <chrono>

#include "loop/engine.hpp"

namespace tickloop::detail {

class Lookout {
 public:
  explicit Lookout(Engine& engine) noexcept : engine_(engine) {}

  [[nodiscard]] bool anything_to_see() const noexcept {
    return engine_.has_deadline() || engine_.poller.watching();
  }

  /// Starts a batch of the timers that are due, and a frame if one is.
  void look() {
    const TimePoint now = engine_.clock.now();
    engine_.collect_timers(now);
    engine_.frames.begin_if_due(now);
    if (engine_.poller.watching()) poll_now_and_then(now);
    engine_.sleeper.hear_bell();
  }

 private:
  /// A poll is a system call, which costs as much as many tasks.
  static constexpr Duration poll_interval = std::chrono::microseconds(50);

  void poll_now_and_then(TimePoint now) {
    const bool is_time = engine_.clock.simulated() || now - last_poll_ >= poll_interval;
    if (!is_time && !engine_.poller.fresh()) return;
    last_poll_ = now;
    engine_.poller.poll_unless_fresh();
  }

  Engine& engine_;
  TimePoint last_poll_;
};

}  // namespace tickloop::detail
