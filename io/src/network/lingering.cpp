#include "network/lingering.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

namespace tickloop::detail {

void Lingering::discard_input(OpenTransport& transport, TimePoint now) {
  constexpr int most_reads = 16;
  std::array<char, 65'536> buffer;
  Transfer got{.bytes = 1};
  for (int reads = 0; reads < most_reads && got.bytes != 0; ++reads) {
    got = transport.receive(buffer);
    if (got.bytes != 0) heard_at_ = now;
  }
  more_input_ = got.bytes != 0;
  peer_ended_ = got.bytes == 0 && got.error == 0;
  broken_ = broken_ || (got.error != 0 && got.error != EAGAIN);
}

Lingering::Verdict Lingering::look(OpenTransport& transport, std::uint64_t sent, bool more_to_send,
                                   TimePoint now) {
  // A pipe's reader may be a pager, which waits for its user.
  if (transport.is_pipe()) return more_to_send ? Verdict::delivering : Verdict::done;
  if (!peer_ended_) discard_input(transport, now);
  // Nothing more can come from a peer that has ended, so the system can send the rest by itself.
  // Under TLS more can come on the layer below.
  const bool is_silent =
      peer_ended_ && (transport.bytes_below() == 0 || transport->undelivered() == 0);
  if (!more_to_send && (is_silent || broken_ || (sent == 0 && !more_input_))) return Verdict::done;

  const std::uint64_t delivered = sent - std::min<std::uint64_t>(transport->undelivered(), sent);
  if (std::exchange(delivered_, delivered) != delivered) progressed_at_ = now;
  if (more_to_send || delivered != sent)
    return now - progressed_at_ >= patience ? Verdict::stuck : Verdict::delivering;
  return now - progressed_at_ >= interval ? Verdict::done : Verdict::delivered;
}

// The system goes on sending after that, so giving up loses bytes only if the peer sends more.
void Lingering::finish_blocking(OpenTransport& transport, std::uint64_t sent,
                                TimePoint deadline) noexcept {
  constexpr Duration step = 5ms;
  TimePoint now = std::chrono::steady_clock::now();
  deadline = std::min(deadline, now + patience);
  while (look(transport, sent, false, now) == Verdict::delivering &&
         now < std::min(deadline, std::max(progressed_at_, heard_at_) + short_patience)) {
    transport.system()->block_for_progress(step);
    now = std::chrono::steady_clock::now();
  }
}

}  // namespace tickloop::detail
