// Listening and connecting, the same on the real network and on a simulated one. Loop thread only.
// Errors and cancellation work as for streams.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "tickloop/datagram.hpp"
#include "tickloop/stream.hpp"

namespace tickloop {

struct ListenOptions {
  /// Lets a listener on each loop bind the same port. The kernel distributes the connections.
  bool reuse_port = false;
  /// How many connections may wait for an accept. The kernel may allow fewer.
  int backlog = 4096;
  /// After this much silence, the kernel probes the peer of each accepted stream, and drops the
  /// connection if there is no answer for as long again. Zero turns the probes off.
  Duration keepalive{};
  /// SO_REUSEADDR: lets a restarted server listen while its old connections are in TIME_WAIT.
  bool reuse_address = true;
  /// The sizes of the kernel's buffers for each accepted stream, in bytes. With 0, the kernel tunes
  /// the size itself.
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

struct ConnectOptions {
  /// This end's numeric address, and its port unless that is 0. By default the kernel picks both.
  Address local{};
  // As for a listener.
  Duration keepalive{};
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

/// A listening socket. Copies share one socket, which is closed when the last copy is destroyed.
/// Until then it keeps the loop alive.
class Listener {
 public:
  Listener() = default;

  /// Returns the next connection. An accept that is cancelled, is dropped or loses a choice
  /// consumes no connection. While the process is out of file descriptors, it stays pending.
  [[nodiscard]] Promise<Stream> accept(const std::stop_token& stop = {},
                                       Site site = Site::current()) const;

  /// Closes the socket, cancels pending accepts, and resets the connections that have not been
  /// accepted.
  void close() const;

  /// Stops the listener from keeping the loop alive, even while an accept is pending.
  void unref() const;
  /// Undoes `unref`.
  void ref() const;

  /// Returns the bound address, with the actual port if port 0 was requested.
  [[nodiscard]] const Address& address() const;

 private:
  friend struct detail::Access;

  Listener(detail::Access /*key*/, std::unique_ptr<detail::Acceptor> acceptor, Site site);
  [[nodiscard]] detail::ListenerCore& core() const;

  std::shared_ptr<detail::ListenerCore> core_;
};

/// One host's view of a network.
class Network {
 public:
  virtual ~Network() = default;

  /// Listens at one of this host's addresses, or with "*" at all of them; port 0 picks a free one.
  /// Throws `std::system_error`.
  Listener listen(const std::string& host, std::uint16_t port, const ListenOptions& options = {},
                  Site site = Site::current()) {
    return open_listener({host, port}, options, site);
  }

  /// Opens a TCP connection. If `host` cannot be resolved, rejects with
  /// `std::errc::host_unreachable`.
  [[nodiscard]] Promise<Stream> connect(const std::string& host, std::uint16_t port,
                                        const std::stop_token& stop = {},
                                        Site site = Site::current()) {
    return open_stream({host, port}, {}, stop, site);
  }
  /// The same, with `ConnectOptions`.
  template <std::convertible_to<ConnectOptions> Options = ConnectOptions>
  [[nodiscard]] PromiseFrom<Stream, Options> connect(const std::string& host, std::uint16_t port,
                                                     Options&& options,
                                                     const std::stop_token& stop = {},
                                                     Site site = Site::current()) {
    return open_stream({host, port}, options, stop, site);
  }

  /// Returns the numeric addresses of `name`, best first, or on a simulated network the name
  /// itself. An unknown name rejects with `std::errc::host_unreachable`.
  [[nodiscard]] Promise<std::vector<std::string>> resolve(const std::string& name,
                                                          const std::stop_token& stop = {},
                                                          Site site = Site::current()) {
    return look_up(name, stop, site);
  }

  /// Listens on a Unix socket. A `path` that begins with '@' is abstract, and has no file. A socket
  /// file that nobody listens on is replaced. Closing removes the file, unless it is another
  /// listener's by then.
  Listener listen_unix(const std::string& path, const ListenOptions& options = {},
                       Site site = Site::current()) {
    return open_unix_listener(path, options, site);
  }
  /// Connects to a Unix socket. Waits while the listener's backlog is full.
  [[nodiscard]] Promise<Stream> connect_unix(const std::string& path,
                                             const std::stop_token& stop = {},
                                             Site site = Site::current()) {
    return open_unix_stream(path, stop, site);
  }

  /// Creates a UDP socket. The addresses are as for `listen`.
  DatagramSocket bind_datagram(const std::string& host, std::uint16_t port,
                               const DatagramOptions& options = {}, Site site = Site::current()) {
    return open_datagram_socket({host, port}, options, site);
  }

  /// Turns a released connection into a stream of this loop. A simulated host throws
  /// `std::errc::operation_not_supported`.
  Stream adopt(ReleasedStream released, Site site = Site::current()) {
    return adopt_stream(std::move(released), site);
  }
  /// The same for a connected TCP or Unix stream socket. The descriptor is closed if this throws.
  Stream adopt(int descriptor, Site site = Site::current()) {
    return adopt_stream(ReleasedStream(descriptor), site);
  }
  /// The same for a socket that is listening, such as one from systemd. Closing the listener leaves
  /// a Unix socket's file in place.
  Listener adopt_listener(int descriptor, Site site = Site::current()) {
    return adopt_acceptor(descriptor, site);
  }

 private:
  virtual Listener open_listener(const Address& address, const ListenOptions& options,
                                 Site site) = 0;
  virtual Promise<Stream> open_stream(const Address& address, const ConnectOptions& options,
                                      const std::stop_token& stop, Site site) = 0;
  virtual Listener open_unix_listener(const std::string& path, const ListenOptions& options,
                                      Site site) = 0;
  virtual Promise<Stream> open_unix_stream(const std::string& path, const std::stop_token& stop,
                                           Site site) = 0;
  virtual DatagramSocket open_datagram_socket(const Address& address,
                                              const DatagramOptions& options, Site site) = 0;
  virtual Stream adopt_stream(ReleasedStream released, Site site) = 0;
  virtual Listener adopt_acceptor(int descriptor, Site site) = 0;
  virtual Promise<std::vector<std::string>> look_up(const std::string& name,
                                                    const std::stop_token& stop, Site site) = 0;
};

}  // namespace tickloop
