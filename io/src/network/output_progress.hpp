// Whether a peer takes what a stream sends. Loop thread only.
#pragma once

#include <cstdint>

#include "network/open_transport.hpp"

namespace tickloop::detail {

/// How long a peer may take nothing before it is given up: ordinarily, and when that holds up the
/// end of the program or fills memory.
inline constexpr Duration long_stall = 30s;
inline constexpr Duration short_stall = 2s;

/// A socket's buffer can hold megabytes, and nothing tells when the peer takes some of them. So
/// whoever needs to know takes samples.
struct OutputProgress {
  /// Returns whether the amount that is on its way has changed since the last sample.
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
