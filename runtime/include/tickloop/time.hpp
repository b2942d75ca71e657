// The loop's time types, and arithmetic on them that cannot overflow. Any thread.
#pragma once

#include <chrono>

namespace tickloop {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

/// A JavaScript delay. Any `std::chrono::duration` converts to it.
using Milliseconds = std::chrono::duration<double, std::milli>;

/// A length of time to wait, made from any `std::chrono::duration`. It rounds up to a nanosecond;
/// a negative length or NaN is zero, and one beyond 292 years is `Duration::max()`.
class Delay {
 public:
  /// Converts implicitly, so pass any duration where a `Delay` is expected.
  template <class Rep, class Period>
  constexpr Delay(std::chrono::duration<Rep, Period> length) noexcept {
    const double rough = std::chrono::duration<double, std::nano>(length).count();
    if (rough >= 9.2e18) {
      length_ = Duration::max();
    } else if (rough > 0) {
      length_ = std::chrono::ceil<Duration>(length);
    }
  }

  /// Returns the length after rounding and clamping.
  [[nodiscard]] constexpr Duration length() const noexcept { return length_; }

 private:
  Duration length_{};
};

namespace detail {

using namespace std::chrono_literals;

inline constexpr TimePoint never = TimePoint::max();

/// `time + length`, or `never` if that overflows. `length` is not negative.
constexpr TimePoint later(TimePoint time, Duration length) noexcept {
  return time > never - length ? never : time + length;
}

/// The first of `origin + period`, `origin + 2 * period`, ... that is after `now`.
constexpr TimePoint next_on_grid(TimePoint origin, Duration period, TimePoint now) noexcept {
  return now < origin ? later(origin, period) : later(now, period - (now - origin) % period);
}

}  // namespace detail
}  // namespace tickloop
