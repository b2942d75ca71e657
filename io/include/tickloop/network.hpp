// Byte streams, the same over real TCP and over a simulated network. Loop thread only.
//
// Failures reject with a `std::system_error` that has TCP's code and names the operation and the
// address. Results arrive as I/O tasks. Every wait takes a `std::stop_token`, and then rejects with
// `std::errc::operation_canceled`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {
class StreamCore;
class ListenerCore;
}  // namespace detail

struct Address {
  std::string host;
  std::uint16_t port = 0;
};

/// "host:80", or "[::1]:80".
std::string to_string(const Address& address);

/// One end of a connection. Copies share it, and it is closed, as by `close`, when the last goes.
/// It keeps `run()` going while a read or a write waits, and once it is closed, until what was
/// written has reached the peer.
class Stream {
 public:
  Stream() = default;
  explicit Stream(const std::shared_ptr<detail::StreamCore>& core);

  /// Gives from 1 to `most` bytes, or an empty string once the peer has ended its side. A read
  /// that is cancelled, or whose promise nobody can see any more, takes nothing.
  Promise<std::string> read(std::size_t most = 65'536, const std::stop_token& stop = {},
                            Site site = Site::current()) const;

  /// Queues `bytes`, and fulfils when the connection has taken them all: await it, and a slow peer
  /// slows you down. A write that is cancelled after it has begun is still sent whole.
  Promise<void> write(std::string bytes, const std::stop_token& stop = {},
                      Site site = Site::current()) const;

  /// Half-close: after the queued writes, tells the peer that no more will come.
  Promise<void> end(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Cancels the reads, sends the queued writes, and closes. Fulfils in the close phase. The
  /// connection then lingers until the peer has got everything. If the peer takes nothing for 30 s,
  /// it is reset, and what still waits rejects with `timed_out`. A stop ends only the wait.
  Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Closes at once, and drops what is queued. The peer gets `connection_reset`.
  void reset() const;

  [[nodiscard]] const Address& peer() const;

 private:
  [[nodiscard]] detail::StreamCore& core() const;

  std::shared_ptr<detail::StreamCore> core_;
};

/// Copies share it, and it is closed when the last goes. Until then it keeps `run()` going.
class Listener {
 public:
  Listener() = default;
  explicit Listener(const std::shared_ptr<detail::ListenerCore>& core);

  /// One that is cancelled, or whose promise nobody can see any more, takes no connection.
  Promise<Stream> accept(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Cancels the accepts that wait, and resets the connections that nobody has accepted.
  void close() const;

  /// An unreferenced listener does not keep `run()` going, even while an accept waits.
  void unref() const;
  void ref() const;

  /// With the port that was picked, if 0 was asked for.
  [[nodiscard]] const Address& address() const;

 private:
  [[nodiscard]] detail::ListenerCore& core() const;

  std::shared_ptr<detail::ListenerCore> core_;
};

/// One host's view of a network.
class Network {
 public:
  virtual ~Network() = default;

  /// Listens at one of this host's addresses; port 0 picks a free one. Throws `std::system_error`.
  Listener listen(const std::string& host, std::uint16_t port, Site site = Site::current()) {
    return open_listener({host, port}, site);
  }

  /// A name that cannot be resolved rejects with `std::errc::host_unreachable`.
  Promise<Stream> connect(const std::string& host, std::uint16_t port,
                          const std::stop_token& stop = {}, Site site = Site::current()) {
    return open_stream({host, port}, stop, site);
  }

 private:
  virtual Listener open_listener(const Address& address, Site site) = 0;
  virtual Promise<Stream> open_stream(const Address& address, const std::stop_token& stop,
                                      Site site) = 0;
};

}  // namespace tickloop
