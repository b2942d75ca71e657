// Byte streams, the same over every transport. Loop thread only.
//
// Failures reject with a `std::system_error` that has TCP's code and names the operation and the
// address. Every wait takes a `std::stop_token`, and rejects with `std::errc::operation_canceled`
// if the token is stopped.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "tickloop/bytes.hpp"
#include "tickloop/detail/pool/forward.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"
#include "tickloop/transport.hpp"

namespace tickloop {

class TcpNetwork;

struct StreamLimits {
  /// `send` returns false while more than this is queued.
  std::size_t high_water = std::size_t{64} << 10;
  /// While more than this is queued, the stream fails with `std::errc::no_buffer_space` if the peer
  /// reads nothing for 30 s, or for 2 s in which as much again is queued. It fails at once if the
  /// bytes behind the first write reach 16 times this and 64 MiB.
  std::size_t max_queued = std::size_t{64} << 20;
};

/// A connection that belongs to no loop, with the bytes that its stream had buffered. Any thread
/// may hold it. Pass it to `Network::adopt`; otherwise it is closed.
class ReleasedStream {
 public:
  ReleasedStream() = default;
  /// Takes ownership of a connected stream socket.
  explicit ReleasedStream(int descriptor);

  /// Returns the descriptor, for `fork` or `SCM_RIGHTS`, or -1 once it has been adopted. This
  /// object still owns it.
  [[nodiscard]] int descriptor() const noexcept;

 private:
  friend class detail::StreamCore;
  friend class TcpNetwork;

  std::shared_ptr<detail::ReleasedParts> parts_;
};

/// One end of a connection. Copies share one connection, which is closed, as by `close`, when the
/// last copy is destroyed. A stream keeps the loop alive while a read or a write is pending, and
/// once it is closed, until what was written has reached the peer.
class Stream {
 public:
  Stream() = default;
  /// Creates a stream on a transport of your own.
  explicit Stream(std::unique_ptr<Transport> transport, Site site = Site::current());

  // Reads are served in order. A read that fails, is cancelled, is dropped or loses a choice
  // consumes nothing.

  /// Returns from 1 to `most` bytes, or an empty string once the peer has ended its side.
  [[nodiscard]] Promise<std::string> read(std::size_t most = 65'536,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current()) const;
  /// The same, for up to 64 KiB.
  [[nodiscard]] Promise<std::string> read(const std::stop_token& stop,
                                          Site site = Site::current()) const {
    return read(65'536, stop, site);
  }
  /// Like `read`, but into `room`, and returns the count. Once it has fulfilled, the bytes are in
  /// `room` and nowhere else. `room` must last until the promise has settled or been dropped.
  [[nodiscard]] Promise<std::size_t> read_into(std::span<char> room,
                                               const std::stop_token& stop = {},
                                               Site site = Site::current()) const;
  /// Returns exactly `size` bytes. Rejects with `std::errc::no_message_available` if the stream
  /// ends first.
  [[nodiscard]] Promise<std::string> read_exactly(std::size_t size,
                                                  const std::stop_token& stop = {},
                                                  Site site = Site::current()) const;
  /// Returns the bytes up to and including `delimiter`, or an empty string at a clean end. Rejects
  /// with `message_size` if they are more than `limit`, and with `no_message_available` if the
  /// stream ends before the delimiter.
  [[nodiscard]] Promise<std::string> read_until(std::string_view delimiter,
                                                std::size_t limit = 65'536,
                                                const std::stop_token& stop = {},
                                                Site site = Site::current()) const;

  // For a parser that works in place, with no promise or copy for each message.

  /// Reads more bytes into the stream's buffer, and returns how many arrived, or 0 at the end. The
  /// caller must limit how large the buffer grows.
  [[nodiscard]] Promise<std::size_t> read_more(const std::stop_token& stop = {},
                                               Site site = Site::current()) const;
  /// Returns the bytes that have arrived and not been consumed. The view lasts until the next read,
  /// `skip`, or end of the stream.
  [[nodiscard]] std::string_view buffered() const;
  /// Consumes `size` buffered bytes. Throws `std::out_of_range` for more than is buffered.
  void skip(std::size_t size) const;

  // Writes made in one callback and its microtasks are sent together afterwards, or sooner once 64
  // KiB are queued.

  /// Queues `bytes`. Returns false if the queue is above its high-water mark, or the stream has
  /// failed: then await `drain`. A failure is reported by the next read, `drain` or `close`.
  bool send(std::string_view bytes,
            Site site = Site::current()) const;  // NOLINT(modernize-use-nodiscard)
  bool send(const Bytes& bytes,
            Site site = Site::current()) const;  // NOLINT(modernize-use-nodiscard)
  bool send(std::same_as<std::string> auto&& bytes,
            Site site = Site::current()) const {  // NOLINT(modernize-use-nodiscard)
    return send_owned(std::forward<decltype(bytes)>(bytes), site);
  }
  /// Fulfils when the connection has accepted everything that is queued now.
  [[nodiscard]] Promise<void> drain(const std::stop_token& stop = {},
                                    Site site = Site::current()) const;
  /// Returns the number of bytes that the connection has not accepted yet.
  [[nodiscard]] std::size_t queued_bytes() const;

  /// Queues `bytes`, and fulfils when the connection has accepted them all, so awaiting it applies
  /// backpressure. A write that is cancelled after it has begun is still sent whole.
  Promise<void> write(std::string bytes, const std::stop_token& stop = {},
                      Site site = Site::current()) const;
  Promise<void> write(const Bytes& bytes, const std::stop_token& stop = {},
                      Site site = Site::current()) const;

  /// Half-close: after the queued writes, tells the peer that no more will come. If nobody holds
  /// the promise, its failure is not reported.
  Promise<void> end(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Cancels pending reads, sends the queued writes, and closes. Fulfils in the close phase. The
  /// connection then lingers until the peer has received everything. If the peer reads nothing for
  /// 30 s, the connection is abandoned, and pending operations reject with `timed_out`. `stop` ends
  /// only the wait. If nobody holds the promise, its failure is not reported.
  Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Closes at once, and drops what is queued. The peer gets `connection_reset`.
  void reset() const;

  /// Fulfils when the peer has ended its side, the connection has broken, or this end is closed. It
  /// consumes no bytes, so some may be left to read, and the idle timeout does not apply to it. If
  /// the end is known already, the promise is `settled()` at once.
  [[nodiscard]] Promise<void> closed(const std::stop_token& stop = {},
                                     Site site = Site::current()) const;

  /// Detaches a real socket from this loop, and cancels pending reads. Throws `std::system_error`
  /// for any other transport, for a stream that is closed, ended or broken, and while a `write` is
  /// pending.
  [[nodiscard]] ReleasedStream release() const;

  /// When no byte has moved for `limit` while an operation is pending, reads reject with
  /// `timed_out`. The stream stays usable, unless it has queued bytes that the peer does not read:
  /// then it fails. Zero means no limit.
  void set_idle_timeout(Delay limit) const;
  /// Changes the limits of the write queue.
  void set_limits(StreamLimits limits) const;

  /// Returns the address of the other end.
  [[nodiscard]] const Address& peer() const;
  /// Returns the address of this end.
  [[nodiscard]] const Address& local() const;
  /// Returns the peer's process, user and group. Throws `std::system_error` unless this is an open
  /// Unix socket, with or without TLS.
  [[nodiscard]] PeerCredentials peer_credentials() const;

 private:
  friend struct detail::Access;

  [[nodiscard]] detail::StreamCore& core() const;
  bool send_owned(std::string&& bytes, Site site) const;

  std::shared_ptr<detail::StreamCore> core_;
};

struct CopyOptions {
  /// Copies exactly this many bytes, and leaves the rest in `from`. If that ends sooner, the copy
  /// fails with `std::errc::no_message_available`. By default it copies to the end.
  std::optional<std::uint64_t> bytes{};
  /// Whether to call `to.end()` afterwards.
  bool end = true;
};

namespace detail {
Promise<std::uint64_t> copy_with(Stream from, Stream to, const CopyOptions& options,
                                 std::stop_token stop, Site site);
}

/// Forwards the bytes of `from`, no faster than `to` accepts them, and then ends `to`. Returns the
/// count. A cancellation loses no byte. If `from` fails, `to` is reset, so that its peer does not
/// mistake partial data for complete data. For a proxy, await `all(copy(a, b), copy(b, a))`.
/// Between two real sockets without TLS, bulk data stays inside the kernel.
Promise<std::uint64_t> copy(Stream from, Stream to, std::stop_token stop = {},
                            Site site = Site::current());
/// The same, with `CopyOptions`.
template <std::convertible_to<CopyOptions> Options = CopyOptions>
Promise<std::uint64_t> copy(Stream from, Stream to, Options&& options, std::stop_token stop = {},
                            Site site = Site::current()) {
  return detail::copy_with(std::move(from), std::move(to), options, std::move(stop), site);
}

}  // namespace tickloop
