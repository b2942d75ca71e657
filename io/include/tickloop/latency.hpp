// Random distributions of delays, for simulations. Any thread.
#pragma once

#include <cstdint>

#include "tickloop/random.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

/// The delay of a link, a disk or a job. Each function throws `std::invalid_argument` for a time
/// that is negative, out of order or more than a year.
class Latency {
 public:
  /// Always `time`.
  static Latency fixed(Duration time);
  /// Uniformly distributed from `least` to `most`.
  static Latency uniform(Duration least, Duration most);
  /// Normally distributed, and cut off at zero and at six deviations.
  static Latency normal(Duration mean, Duration deviation);
  /// A Pareto tail: p99 lies 22 times as far above `least` as the median does.
  static Latency long_tailed(Duration least, Duration median);

  /// Returns one random delay.
  [[nodiscard]] Duration sample(Random& random) const noexcept;

 private:
  enum class Shape : std::uint8_t { uniform, normal, long_tailed };

  Latency(Shape shape, Duration base, Duration spread);

  Shape shape_;
  Duration base_;
  Duration spread_;
};

}  // namespace tickloop
