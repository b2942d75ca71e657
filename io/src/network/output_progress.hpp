// Tracks whether a peer is reading what a stream sends. Loop thread only.
#pragma once

#include <cstdint>

#include "network/open_transport.hpp"

namespace tickloop::detail {

/// How long a peer may read nothing before the stream fails. The short limit applies when the stall
/// delays the end of the program or fills memory.
inline constexpr Duration long_stall = 30s;
inline constexpr Duration short_stall = 2s;

/// A socket's buffer can hold megabytes, and there is no event when the peer reads some of them. So
/// progress is measured by sampling.
struct OutputProgress {
  /// Returns whether the number of undelivered bytes has changed since the last sample.
  bool sample(const OpenTransport& transport, std::uint64_t now_sent, TimePoint now) noexcept {
    const std::size_t before =
        std::exchange(undelivered, now_sent != 0 ? transport->undelivered() : 0);
    if (std::exchange(sent, now_sent) != now_sent || before != undelivered) at = now;
    return before != undelivered;
  }

  /// When a sample last showed progress.
  TimePoint at;
  std::uint64_t sent = 0;
  std::size_t undelivered = 0;
};

}  // namespace tickloop::detail
