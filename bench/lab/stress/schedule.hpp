// When an open-loop generator means to send, whatever happens to its earlier sends.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tickloop/random.hpp>
#include <utility>

#include "lab/results/results.hpp"

namespace tickloop::lab {

class Schedule {
 public:
  /// One of `streams`, which share the rate and are staggered.
  Schedule(const StressOptions& options, std::size_t stream, std::size_t streams)
      : random_(tl::Random(options.seed + stream).next()),
        poisson_(options.load == "poisson"),
        burst_(options.load == "bursts" ? options.burst : 1),
        gap_ns_(1e9 * static_cast<double>(streams) / options.rate_per_s),
        offset_ns_(gap_ns_ * static_cast<double>(stream) / static_cast<double>(streams)),
        number_(stream),
        streams_(streams) {}

  /// The run goes on at `time`, having lasted for `elapsed`. Sends that are overdue are dropped.
  void resume(tl::TimePoint time, tl::Duration elapsed) {
    start_ = time - elapsed;
    offset_ns_ = std::max(offset_ns_, static_cast<double>(elapsed.count()));
  }

  [[nodiscard]] tl::TimePoint planned() const {
    return start_ + tl::Duration(static_cast<std::int64_t>(offset_ns_));
  }

  /// A number that no other send of the run has.
  std::uint64_t take_number() { return std::exchange(number_, number_ + streams_); }

  void advance() {
    if (poisson_) {
      offset_ns_ -= gap_ns_ * std::log1p(-random_.fraction());
    } else if (++sent_ % burst_ == 0) {
      offset_ns_ += gap_ns_ * static_cast<double>(burst_);
    }
  }

 private:
  tl::Random random_;
  bool poisson_;
  std::int64_t burst_;
  double gap_ns_;
  tl::TimePoint start_;
  double offset_ns_;
  std::int64_t sent_ = 0;
  std::uint64_t number_;
  std::uint64_t streams_;
};

}  // namespace tickloop::lab
