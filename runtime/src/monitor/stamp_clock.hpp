// Turns stamps into nanoseconds of the loop's clock. On the steady clock a stamp is a reading of
// the cycle counter, which costs less than half of a clock read; on the simulated one it is the
// time.
#pragma once

#include <cstdint>
#include <ctime>

#include "base/cpu.hpp"
#include "inbox/mailbox.hpp"
#include "monitor/published.hpp"

namespace tickloop::detail {

using Nanos = std::int64_t;

inline Nanos to_nanos(TimePoint time) noexcept { return time.time_since_epoch().count(); }

/// Async-signal-safe.
inline Nanos read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

class StampClock {
 public:
  explicit StampClock(bool simulated) noexcept : simulated_(simulated) {
    if (simulated) return;
    constexpr Nanos first_baseline = 200'000;
    first_ = read_both();
    while (read_both().time < first_.time + first_baseline) relax();
    calibrate();
  }

  /// Loop thread.
  Nanos to_nanos(Stamp stamp) const noexcept {
    return anchor_.time +
           static_cast<Nanos>(static_cast<double>(stamp - anchor_.stamp) * nanos_per_tick_);
  }

  /// Loop thread. Ties the counter to the steady clock again, so that the two cannot drift apart.
  void calibrate() noexcept {
    if (simulated_) return;
    const Reading previous = std::exchange(anchor_, read_both());
    const double rate = static_cast<double>(anchor_.time - first_.time) /
                        static_cast<double>(anchor_.stamp - first_.stamp);
    // During system suspend the counter keeps running or restarts, while the clock just stops.
    if (previous.time != 0 && !(rate > nanos_per_tick_ * 0.99 && rate < nanos_per_tick_ * 1.01)) {
      first_ = anchor_;
      return;
    }
    nanos_per_tick_ = rate;
    published_rate_.set(rate);
  }

  /// Any thread. Returns how long before the stamp `now` the stamp `stamp` was taken.
  Duration age(Stamp stamp, Stamp now) const noexcept {
    return Duration(static_cast<Nanos>(static_cast<double>(now - stamp) * published_rate_.get()));
  }

  bool simulated() const noexcept { return simulated_; }

 private:
  struct Reading {
    Stamp stamp = 0;
    Nanos time = 0;
  };

  static Reading read_both() noexcept {
    // Retry if the thread was interrupted between the reads.
    for (std::int64_t tolerance = rough_cycles(Duration(200)) + 1;; tolerance *= 2) {
      const Stamp before = cycles();
      const Nanos time = detail::to_nanos(std::chrono::steady_clock::now());
      const Stamp after = cycles();
      if (after - before <= tolerance) return {before + (after - before) / 2, time};
    }
  }

  bool simulated_;
  Reading first_;
  Reading anchor_;
  double nanos_per_tick_ = 1;
  Published<double> published_rate_{1};
};

}  // namespace tickloop::detail
