// Byte streams, the same over every transport. Loop thread only.
//
// Failures reject with a `std::system_error` that has TCP's code and names the operation and the
// address. Every wait takes a `std::stop_token`, and then rejects with
// `std::errc::operation_canceled`.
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
#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"
#include "tickloop/transport.hpp"

namespace tickloop {

class Stream;
class TcpNetwork;
struct CopyOptions;

namespace detail {
class StreamCore;
struct ReleasedParts;
StreamCore& core_of(const Stream& stream);
Promise<std::uint64_t> copy_with(Stream from, Stream to, const CopyOptions& options,
                                 std::stop_token stop, Site site);
}  // namespace detail

struct StreamLimits {
  /// `send` says false while more than this is queued.
  std::size_t high_water = std::size_t{64} << 10;
  /// While more than this is queued, the stream fails with `std::errc::no_buffer_space` if the peer
  /// takes nothing for 30 s, or for 2 s in which as much again is queued. It fails at once if the
  /// bytes behind the first write reach 16 times this and 64 MiB.
  std::size_t max_queued = std::size_t{64} << 20;
};

/// A connection that belongs to no loop, with the bytes that its stream had buffered. Any thread
/// may hold it. Give it to `Network::adopt`; otherwise it is closed.
class ReleasedStream {
 public:
  ReleasedStream() = default;
  /// Takes over a connected stream socket.
  explicit ReleasedStream(int descriptor);

  /// For `fork` or `SCM_RIGHTS`. This still owns it. -1 once it has been adopted.
  [[nodiscard]] int descriptor() const noexcept;

 private:
  friend class detail::StreamCore;
  friend class TcpNetwork;

  std::shared_ptr<detail::ReleasedParts> parts_;
};

/// One end of a connection. Copies share it, and it is closed, as by `close`, when the last goes.
/// It keeps `run()` going while a read or a write waits, and once it is closed, until what was
/// written has reached the peer.
class Stream {
 public:
  Stream() = default;
  explicit Stream(std::unique_ptr<Transport> transport, Site site = Site::current());

  // Reads are served in order. One that fails, is cancelled, is dropped or loses a choice takes
  // nothing.

  /// Gives from 1 to `most` bytes, or an empty string once the peer has ended its side.
  [[nodiscard]] Promise<std::string> read(std::size_t most = 65'536,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current()) const;
  [[nodiscard]] Promise<std::string> read(const std::stop_token& stop,
                                          Site site = Site::current()) const {
    return read(65'536, stop, site);
  }
  /// As `read`, and gives the count. Once it has fulfilled, the bytes are in `room` and nowhere
  /// else. `room` must last until the promise has settled or been dropped.
  [[nodiscard]] Promise<std::size_t> read_into(std::span<char> room,
                                               const std::stop_token& stop = {},
                                               Site site = Site::current()) const;
  /// Rejects with `std::errc::no_message_available` if the stream ends first.
  [[nodiscard]] Promise<std::string> read_exactly(std::size_t size,
                                                  const std::stop_token& stop = {},
                                                  Site site = Site::current()) const;
  /// Gives the bytes up to and including `delimiter`, or an empty string at a clean end. Rejects
  /// with `message_size` if they are more than `limit`, and with `no_message_available` if the
  /// stream ends among them.
  [[nodiscard]] Promise<std::string> read_until(std::string_view delimiter,
                                                std::size_t limit = 65'536,
                                                const std::stop_token& stop = {},
                                                Site site = Site::current()) const;

  // For a parser that works in place, with no promise or copy for each message.

  /// Adds to the buffered bytes, and gives how many came, or 0 at the end. The caller limits their
  /// size.
  [[nodiscard]] Promise<std::size_t> read_more(const std::stop_token& stop = {},
                                               Site site = Site::current()) const;
  /// What has come and not been read. The view lasts until the next read, `skip`, or end of the
  /// stream.
  [[nodiscard]] std::string_view buffered() const;
  /// Throws `std::out_of_range` for more than is buffered.
  void skip(std::size_t size) const;

  // What a callback and its checkpoint queue leaves together, when that checkpoint ends.

  /// Queues `bytes`. Says false if the queue is above its high-water mark, or the stream has
  /// failed: then await `drain`. A failure shows at the next read, `drain` or `close`.
  bool send(std::string_view bytes,
            Site site = Site::current()) const;  // NOLINT(modernize-use-nodiscard)
  bool send(const Bytes& bytes,
            Site site = Site::current()) const;  // NOLINT(modernize-use-nodiscard)
  bool send(std::same_as<std::string> auto&& bytes,
            Site site = Site::current()) const {  // NOLINT(modernize-use-nodiscard)
    return send_owned(std::forward<decltype(bytes)>(bytes), site);
  }
  /// Fulfils when the connection has taken all that is queued now.
  [[nodiscard]] Promise<void> drain(const std::stop_token& stop = {},
                                    Site site = Site::current()) const;
  [[nodiscard]] std::size_t queued_bytes() const;

  /// Queues `bytes`, and fulfils when the connection has taken them all: await it, and a slow peer
  /// slows you down. A write that is cancelled after it has begun is still sent whole.
  Promise<void> write(std::string bytes, const std::stop_token& stop = {},
                      Site site = Site::current()) const;
  Promise<void> write(const Bytes& bytes, const std::stop_token& stop = {},
                      Site site = Site::current()) const;

  /// Half-close: after the queued writes, tells the peer that no more will come. If nobody holds
  /// the promise, its failure is not reported.
  Promise<void> end(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Cancels the reads, sends the queued writes, and closes. Fulfils in the close phase. The
  /// connection then lingers until the peer has got everything. If the peer takes nothing for 30 s,
  /// it is given up, and what still waits rejects with `timed_out`. A stop ends only the wait. If
  /// nobody holds the promise, its failure is not reported.
  Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Closes at once, and drops what is queued. The peer gets `connection_reset`.
  void reset() const;

  /// Fulfils when the peer has ended its side, the connection has broken, or this end is closed. It
  /// takes no bytes, so some may be left to read, and the idle timeout does not apply to it. If the
  /// end is known already, the promise is `settled()` at once.
  [[nodiscard]] Promise<void> closed(const std::stop_token& stop = {},
                                     Site site = Site::current()) const;

  /// Takes a real socket off this loop, and cancels the reads. Throws `std::system_error` for any
  /// other transport, for a stream that is closed, ended or broken, and while a `write` waits.
  [[nodiscard]] ReleasedStream release() const;

  /// When no byte has moved for `limit` while something waits, reads reject with `timed_out`. The
  /// stream goes on, unless it has bytes that the peer does not take: then it fails. Zero is no
  /// limit.
  void set_idle_timeout(Delay limit) const;
  void set_limits(StreamLimits limits) const;

  [[nodiscard]] const Address& peer() const;
  [[nodiscard]] const Address& local() const;
  /// Throws `std::system_error` unless this is an open Unix socket, with or without TLS.
  [[nodiscard]] PeerCredentials peer_credentials() const;

 private:
  friend detail::StreamCore& detail::core_of(const Stream& stream);

  [[nodiscard]] detail::StreamCore& core() const;
  bool send_owned(std::string&& bytes, Site site) const;

  std::shared_ptr<detail::StreamCore> core_;
};

struct CopyOptions {
  /// Copies exactly this many bytes, and leaves the rest in `from`. If that ends sooner, the copy
  /// fails with `std::errc::no_message_available`. By default it goes on to the end.
  std::optional<std::uint64_t> bytes{};
  /// Whether to call `to.end()` afterwards.
  bool end = true;
};

/// Passes on the bytes of `from`, no faster than `to` takes them, and then ends `to`. Returns the
/// count. A cancellation loses no byte. If `from` fails, `to` is reset, so that its peer does not
/// take the part for the whole. For a proxy, await `all(copy(a, b), copy(b, a))`. Between two real
/// sockets without TLS, bulk data stays inside the kernel.
Promise<std::uint64_t> copy(Stream from, Stream to, std::stop_token stop = {},
                            Site site = Site::current());
template <std::convertible_to<CopyOptions> Options = CopyOptions>
Promise<std::uint64_t> copy(Stream from, Stream to, Options&& options, std::stop_token stop = {},
                            Site site = Site::current()) {
  return detail::copy_with(std::move(from), std::move(to), options, std::move(stop), site);
}

}  // namespace tickloop
