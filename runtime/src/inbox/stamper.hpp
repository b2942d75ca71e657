// Stamps tasks with the time at which they were queued, while a loop has a monitor. Any thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/cpu.hpp"
#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

class Stamper {
 public:
  [[nodiscard]] bool on() const noexcept {
    return mode_.load(std::memory_order_relaxed) != Mode::off;
  }
  [[nodiscard]] Stamp stamp() const noexcept {
    const Mode mode = mode_.load(std::memory_order_relaxed);
    if (mode == Mode::off) return no_stamp;
    return mode == Mode::cycles ? cycles() : simulated_time().time_since_epoch().count();
  }

  [[nodiscard]] TimePoint simulated_time() const noexcept {
    return simulated_time_.load(std::memory_order_relaxed);
  }

  // Loop thread.

  void turn_on(bool simulated) noexcept {
    mode_.store(simulated ? Mode::simulated : Mode::cycles, std::memory_order_relaxed);
  }
  void turn_off() noexcept { mode_.store(Mode::off, std::memory_order_relaxed); }
  void set_simulated_time(TimePoint time) noexcept {
    simulated_time_.store(time, std::memory_order_relaxed);
  }

 private:
  enum class Mode : std::uint8_t { off, cycles, simulated };

  std::atomic<Mode> mode_{Mode::off};
  std::atomic<TimePoint> simulated_time_{};
};

}  // namespace tickloop::detail
