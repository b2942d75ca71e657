// Counts of non-negative values, with an error below 1% at any size. One thread at a time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tickloop/time.hpp"

namespace tickloop {

/// Values below 128 are exact, and each doubling above has 64 buckets. Times are in nanoseconds.
class Histogram {
 public:
  struct Bucket {
    /// The middle of the bucket, or the exact maximum for the last.
    std::int64_t value;
    std::uint64_t count;
  };

  /// Adds `value`, `times` times. A negative value counts as 0.
  void record(std::int64_t value, std::uint64_t times = 1);
  void record(Duration length) { record(length.count()); }
  /// Adds all the samples of `other`.
  void merge(const Histogram& other);
  /// Returns the samples that were recorded after `earlier` was copied from this histogram. The
  /// result's maximum is exact if the maximum has risen since.
  [[nodiscard]] Histogram since(const Histogram& earlier) const;

  /// Returns the number of samples.
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  /// Returns the exact largest sample.
  [[nodiscard]] std::int64_t max() const noexcept { return max_; }
  [[nodiscard]] double mean() const;
  /// Returns the value that `percent` of the samples do not exceed, or 0 if there are none.
  [[nodiscard]] std::int64_t percentile(double percent) const;
  /// Returns the non-empty buckets, in order. Recording them rebuilds the same histogram.
  [[nodiscard]] std::vector<Bucket> buckets() const;

  static constexpr std::size_t bucket_count = std::size_t{58} * 64;

  static constexpr std::size_t bucket_of(std::int64_t value) noexcept {
    const auto bits = static_cast<std::uint64_t>(value);
    const int shift = 57 - std::countl_zero(bits | 64);
    return static_cast<std::size_t>(shift) * 64 + (bits >> shift);
  }

  static constexpr std::int64_t middle_of(std::size_t bucket) noexcept {
    const std::size_t shift = bucket < 128 ? 0 : bucket / 64 - 1;
    return static_cast<std::int64_t>(((bucket - shift * 64) << shift) +
                                     (std::size_t{1} << shift) / 2);
  }

 private:
  std::vector<std::uint64_t> counts_;
  std::uint64_t count_ = 0;
  std::int64_t max_ = 0;
};

}  // namespace tickloop
