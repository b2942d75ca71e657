// Decides when a stream that the user has closed can let go of its socket. Loop thread only.
//
// TCP answers input on a closed socket with a reset, which throws away all that has not yet reached
// the peer. So the socket stays open, and its input is discarded, until that can do no harm.
#pragma once

#include <chrono>
#include <cstdint>

#include "network/open_transport.hpp"

namespace tickloop::detail {

class Lingering {
 public:
  /// A peer that takes nothing for this long is reset.
  static constexpr Duration patience = 30s;
  /// The same for a loop that ends.
  static constexpr Duration short_patience = 2s;
  /// How often to `look` when nothing happens. A peer that has got everything also has this long
  /// to end its side, since some systems drop unread bytes on a reset.
  static constexpr Duration interval = 1s;

  enum class Verdict : std::uint8_t {
    delivering,  ///< Bytes are on their way.
    delivered,   ///< They have arrived, and the peer may still end its side.
    done,
    stuck,
  };

  explicit Lingering(TimePoint now) noexcept : progressed_at_(now) {}

  /// `sent` counts all that the transport has taken.
  Verdict look(OpenTransport& transport, std::uint64_t sent, bool more_to_send, TimePoint now);
  /// For a loop that ends: blocks while the peer takes the rest, until `deadline` at the latest.
  void finish_blocking(OpenTransport& transport, std::uint64_t sent, TimePoint deadline) noexcept;

  /// The last look left input behind, to give other tasks a turn.
  bool more_input() const noexcept { return more_input_; }

 private:
  void discard_input(OpenTransport& transport, TimePoint now);

  TimePoint progressed_at_;
  TimePoint heard_at_;
  std::uint64_t delivered_ = 0;
  bool peer_ended_ = false;
  bool broken_ = false;
  bool more_input_ = false;
};

}  // namespace tickloop::detail
