// Turns stamps into nanoseconds of the loop's clock. On the steady clock a stamp is a reading of
// the cycle counter, which costs less than half of a clock read; on the simulated one it is the
// time.
#pragma once

#include <cstdint>

#include "inbox/mailbox.hpp"
#include "monitor/published.hpp"

namespace tickloop::detail {

using Nanos = std::int64_t;

inline Nanos to_nanos(TimePoint time) noexcept { return time.time_since_epoch().count(); }

class StampClock {
 public:
  explicit StampClock(bool simulated) noexcept;

  /// Loop thread.
  [[nodiscard]] Nanos to_nanos(Stamp stamp) const noexcept {
    return anchor_.time +
           static_cast<Nanos>(static_cast<double>(stamp - anchor_.stamp) * nanos_per_tick_);
  }

  /// Loop thread. Ties the counter to the steady clock again, so that the two cannot drift apart.
  void calibrate() noexcept;

  /// Any thread. How long ago `stamp` was taken, given a stamp of now.
  [[nodiscard]] Duration age(Stamp stamp, Stamp now) const noexcept {
    return Duration(static_cast<Nanos>(static_cast<double>(now - stamp) * published_rate_.get()));
  }

  [[nodiscard]] bool simulated() const noexcept { return simulated_; }

 private:
  struct Reading {
    Stamp stamp = 0;
    Nanos time = 0;
  };

  static Reading read_both() noexcept;

  bool simulated_;
  Reading first_;
  Reading anchor_;
  double nanos_per_tick_ = 1;
  Published<double> published_rate_{1};
};

}  // namespace tickloop::detail
