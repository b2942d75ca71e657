// The interface under `Stream`, which moves bytes without blocking. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tickloop/detail/network/notifier.hpp"

namespace tickloop {

struct Address {
  /// For a Unix socket, its path.
  std::string host{};
  std::uint16_t port = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

/// Returns "host:80", "[::1]:80" or "/run/app.socket".
std::string to_string(const Address& address);

/// Who was at the other end of a Unix socket when it connected or began to listen.
struct PeerCredentials {
  int process = 0;
  /// The effective ids.
  unsigned user = 0;
  unsigned group = 0;
};

/// A count of bytes, or an error number such as `ECONNRESET`.
struct Transfer {
  std::size_t bytes = 0;
  int error = 0;
};

/// Derive from this, and pass an instance to a `Stream`, which adds the queues, framing, timeouts
/// and cancellation. A call that cannot make progress returns `EAGAIN`, and the transport later
/// calls `notify`. Any other error, or an exception, breaks the stream. The destructor closes the
/// connection.
class Transport : public detail::Notifier {
 public:
  virtual ~Transport() = default;

  /// Reads into `room`. Returning no bytes and no error means the end of the stream.
  virtual Transfer receive(std::span<char> room) = 0;
  /// Accepts at least the first byte of `pieces`, none of which is empty, and returns how many
  /// bytes it accepted. If it has buffered bytes that it could not write yet, it returns the
  /// accepted count together with `EAGAIN`.
  virtual Transfer send(std::span<const std::string_view> pieces) = 0;
  /// Tells the peer that no more will come, and returns an error number or 0. After `EAGAIN` it is
  /// called again.
  virtual int end() = 0;

  /// Called before the first `receive` or `send`, and again after each `EAGAIN`, until it returns 0
  /// or another error number.
  virtual int continue_handshake() { return 0; }
  /// Called after `send` has buffered bytes. Returns `EAGAIN` until they are written.
  virtual int flush() { return 0; }
  /// Called before the destructor if the peer must not mistake the stream for complete.
  virtual void abort() noexcept {}
  /// Returns false only if `receive` would return `EAGAIN`, which saves that call.
  [[nodiscard]] virtual bool may_have_input() const noexcept { return true; }
  /// Whether the peer is known to have ended its side, though bytes may be left to receive. Without
  /// it, `Stream::closed` learns of the end only from a read.
  [[nodiscard]] virtual bool has_peer_ended() { return false; }
  /// Returns how many of the bytes that `send` accepted have yet to reach the peer. A change counts
  /// as progress. A closed stream keeps its transport until there are none, or none has been
  /// delivered for 30 s.
  [[nodiscard]] virtual std::size_t undelivered() const noexcept { return 0; }
  /// These two provide `Stream::peer` and `Stream::local`.
  [[nodiscard]] virtual Address peer() const { return {}; }
  [[nodiscard]] virtual Address local() const { return {}; }

 protected:
  /// Makes the stream try again, in a later I/O task.
  void notify() const {
    if (listener != nullptr) listener->on_ready_later();
  }

 private:
  friend class detail::OpenTransport;

  virtual detail::SystemTransport* as_system() noexcept { return nullptr; }
  [[nodiscard]] virtual detail::Medium medium() const noexcept { return detail::Medium::custom; }
  /// The innermost wrapped transport, or this one if it wraps none.
  virtual Transport& lowest() noexcept { return *this; }
  [[nodiscard]] virtual std::optional<PeerCredentials> credentials() const { return std::nullopt; }
  /// For a transport that wraps another: counts what it has sent and received there.
  [[nodiscard]] virtual std::uint64_t bytes_below() const noexcept { return 0; }
  /// Its bytes will differ from run to run, so a simulation must leave them out of its digest.
  virtual void note_encrypted() noexcept {}
};

}  // namespace tickloop
