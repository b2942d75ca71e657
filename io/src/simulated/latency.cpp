// Sampling uses integers and the operations that IEEE 754 makes exact, and nothing of libm's, so
// that a seed gives the same delays everywhere.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "tickloop/latency.hpp"

namespace tickloop {
namespace {

Duration checked_latency(Duration time) {
  if (time < Duration::zero())
    throw std::invalid_argument("tickloop: a latency cannot be negative");
  if (time > std::chrono::years(1))
    throw std::invalid_argument("tickloop: a latency cannot be more than a year");
  return time;
}

Duration spread_between(Duration least, Duration more) {
  if (checked_latency(more) < checked_latency(least))
    throw std::invalid_argument("tickloop: the least latency must come first");
  return more - least;
}

/// Approximates a standard normal: the sum of twelve uniform numbers, minus six.
double near_normal(Random& random) noexcept {
  std::int64_t sum = 0;
  for (int draw = 0; draw < 4; ++draw) {
    const std::uint64_t bits = random.next();
    for (const int shift : {0, 21, 42}) sum += static_cast<std::int64_t>(bits >> shift & 0x1F'FFFF);
  }
  return static_cast<double>(sum - 6 * std::int64_t{0x1F'FFFF}) * 0x1p-21;
}

}  // namespace

Latency::Latency(Shape shape, Duration base, Duration spread)
    : shape_(shape), base_(checked_latency(base)), spread_(checked_latency(spread)) {}

Latency Latency::fixed(Duration time) { return uniform(time, time); }
Latency Latency::uniform(Duration least, Duration most) {
  return {Shape::uniform, least, spread_between(least, most)};
}
Latency Latency::normal(Duration mean, Duration deviation) {
  return {Shape::normal, mean, deviation};
}
Latency Latency::long_tailed(Duration least, Duration median) {
  return {Shape::long_tailed, least, spread_between(least, median)};
}

Duration Latency::sample(Random& random) const noexcept {
  if (shape_ == Shape::uniform)
    return base_ + Duration(random.below(static_cast<std::uint64_t>(spread_.count()) + 1));
  const double factor = shape_ == Shape::normal ? near_normal(random)
                                                : (1 / std::sqrt(1 - random.fraction()) - 1) /
                                                      (std::numbers::sqrt2 - 1);
  const double offset = std::min(factor * static_cast<double>(spread_.count()), 1e18);
  return std::max(base_ + Duration(static_cast<std::int64_t>(offset)), Duration::zero());
}

}  // namespace tickloop
