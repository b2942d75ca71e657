#include "monitor/stamp_clock.hpp"

#include "base/cpu.hpp"

namespace tickloop::detail {

StampClock::StampClock(bool simulated) noexcept : simulated_(simulated) {
  if (simulated) return;
  constexpr Nanos first_baseline = 200'000;
  first_ = read_both();
  while (read_both().time < first_.time + first_baseline) relax();
  calibrate();
}

StampClock::Reading StampClock::read_both() noexcept {
  // A pair that was interrupted is taken again.
  for (std::int64_t tolerance = rough_cycles(Duration(200)) + 1;; tolerance *= 2) {
    const Stamp before = cycles();
    const Nanos time = detail::to_nanos(std::chrono::steady_clock::now());
    const Stamp after = cycles();
    if (after - before <= tolerance) return {before + (after - before) / 2, time};
  }
}

void StampClock::calibrate() noexcept {
  if (simulated_) return;
  const Reading previous = std::exchange(anchor_, read_both());
  const double rate = static_cast<double>(anchor_.time - first_.time) /
                      static_cast<double>(anchor_.stamp - first_.stamp);
  // The counter runs on, or restarts, while a machine is suspended. The clock does neither.
  if (previous.time != 0 && !(rate > nanos_per_tick_ * 0.99 && rate < nanos_per_tick_ * 1.01)) {
    first_ = anchor_;
    return;
  }
  nanos_per_tick_ = rate;
  published_rate_.set(rate);
}

}  // namespace tickloop::detail
