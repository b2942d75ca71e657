// Values that the loop thread writes and any thread may read. Each is coherent by itself; a reader
// may see one value newer than another.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "tickloop/histogram.hpp"

namespace tickloop::detail {

template <class T>
class Published {
 public:
  Published(T value = T()) noexcept : value_(value) {}

  T get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(T value) noexcept { value_.store(value, std::memory_order_relaxed); }
  /// There is one writer, so this needs no locked instruction.
  void add(T amount) noexcept { set(get() + amount); }

 private:
  std::atomic<T> value_;
};

class PublishedHistogram {
 public:
  void record(std::int64_t value) noexcept {
    value = std::max<std::int64_t>(value, 0);
    if (value > max_.get()) max_.set(value);
    counts_[Histogram::bucket_of(value)].add(1);
  }

  Histogram copy() const {
    Histogram result;
    const std::int64_t max = max_.get();
    const std::size_t last = Histogram::bucket_of(max);
    for (std::size_t bucket = 0; bucket < last; ++bucket)
      result.record(Histogram::middle_of(bucket), counts_[bucket].get());
    result.record(max, counts_[last].get());
    return result;
  }

 private:
  Published<std::int64_t> max_;
  std::array<Published<std::uint64_t>, Histogram::bucket_count> counts_;
};

}  // namespace tickloop::detail
