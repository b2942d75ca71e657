// Random numbers that are the same on every compiler and standard library, as those of
// `std::*_distribution` are not. One thread at a time.
#pragma once

#include <cstdint>

namespace tickloop {

/// The SplitMix64 generator.
class Random {
 public:
  /// Equal seeds produce equal sequences on every platform.
  constexpr explicit Random(std::uint64_t seed) noexcept : state_(seed) {}

  /// Returns 64 random bits.
  constexpr std::uint64_t next() noexcept {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  /// Returns a number from 0 to `bound - 1`, or 0 if `bound` is 0.
  constexpr std::uint64_t below(std::uint64_t bound) noexcept {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * bound) >> 64);
  }

  /// Returns a number that is at least 0, and less than 1.
  constexpr double fraction() noexcept { return static_cast<double>(next() >> 11) * 0x1p-53; }

  /// Returns true with the given probability.
  constexpr bool chance(double probability) noexcept { return fraction() < probability; }

 private:
  std::uint64_t state_;
};

}  // namespace tickloop
