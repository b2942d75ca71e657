// Listening and connecting, the same on the real network and on a simulated one. Loop thread only.
// Errors and stops are as for streams.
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

namespace detail {
class Acceptor;
class ListenerCore;
}  // namespace detail

struct ListenOptions {
  /// Lets a listener on each loop have the same port. The system shares out the connections.
  bool reuse_port = false;
  /// How many connections may wait for an accept. The system may allow fewer.
  int backlog = 4096;
  /// After this much silence, the system probes the peer of each accepted stream, and gives it up
  /// after as long again. Zero is never.
  Duration keepalive{};
  /// SO_REUSEADDR: lets a restarted server listen while its old connections are in TIME_WAIT.
  bool reuse_address = true;
  /// The system's buffers for each accepted stream, in bytes. With 0, it tunes the size itself.
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

struct ConnectOptions {
  /// This end's numeric address, and its port unless that is 0. By default the system picks both.
  Address local{};
  // As for a listener.
  Duration keepalive{};
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

/// Copies share it, and it is closed when the last goes. Until then it keeps `run()` going.
class Listener {
 public:
  Listener() = default;
  Listener(std::unique_ptr<detail::Acceptor> acceptor, Site site);

  /// One that is cancelled, is dropped or loses a choice takes no connection. It waits out a
  /// shortage of descriptors.
  [[nodiscard]] Promise<Stream> accept(const std::stop_token& stop = {},
                                       Site site = Site::current()) const;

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

  /// Listens at one of this host's addresses, or with "*" at all of them; port 0 picks a free one.
  /// Throws `std::system_error`.
  Listener listen(const std::string& host, std::uint16_t port, const ListenOptions& options = {},
                  Site site = Site::current()) {
    return open_listener({host, port}, options, site);
  }

  /// A name that cannot be resolved rejects with `std::errc::host_unreachable`.
  [[nodiscard]] Promise<Stream> connect(const std::string& host, std::uint16_t port,
                                        const std::stop_token& stop = {},
                                        Site site = Site::current()) {
    return open_stream({host, port}, {}, stop, site);
  }
  template <std::convertible_to<ConnectOptions> Options = ConnectOptions>
  [[nodiscard]] detail::PromiseFrom<Stream, Options> connect(const std::string& host,
                                                             std::uint16_t port, Options&& options,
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

  /// A `path` that begins with '@' is abstract, and has no file. A socket file that nobody listens
  /// on is replaced. Closing removes the file, unless it is another listener's by then.
  Listener listen_unix(const std::string& path, const ListenOptions& options = {},
                       Site site = Site::current()) {
    return open_unix_listener(path, options, site);
  }
  /// Waits while the listener's backlog is full.
  [[nodiscard]] Promise<Stream> connect_unix(const std::string& path,
                                             const std::stop_token& stop = {},
                                             Site site = Site::current()) {
    return open_unix_stream(path, stop, site);
  }

  /// The addresses are as for `listen`.
  DatagramSocket bind_datagram(const std::string& host, std::uint16_t port,
                               const DatagramOptions& options = {}, Site site = Site::current()) {
    return open_datagram_socket({host, port}, options, site);
  }

  /// Makes a stream of this loop from one that was released. A simulated host throws
  /// `std::errc::operation_not_supported`.
  Stream adopt(ReleasedStream released, Site site = Site::current()) {
    return adopt_stream(std::move(released), site);
  }
  /// The same for a connected TCP or Unix stream socket. It is closed if this throws.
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
