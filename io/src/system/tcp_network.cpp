#include "tickloop/tcp_network.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "network/stream_core.hpp"
#include "pool/io_core.hpp"
#include "system/connector.hpp"
#include "system/endpoint.hpp"
#include "system/stream_socket.hpp"
#include "system/udp_socket.hpp"
#include "system/unix_listener.hpp"

namespace tickloop {
namespace detail {
namespace {

class Resolve final : public PoolJobOf<Lookup> {
 public:
  explicit Resolve(Address address) : address_(std::move(address)) {}

  std::string describe() const override { return connecting_to(address_); }

 private:
  void work() override {
    mark_waiting_outside();
    result_ = look_up(address_, false);
  }

  Address address_;
};

void require(bool succeeded, const std::string& what) {
  if (!succeeded) throw os_error(errno, what);
}

/// `open` makes a socket of the family that it is given, with its options set.
template <class F>
Descriptor bound_socket(Address address, bool reuse_port, const std::string& what, const F& open) {
  if (address.host == "*") address.host = open(AF_INET6).valid() ? "::" : "0.0.0.0";
  const Lookup found = look_up_numeric(address);
  if (found.error != 0) throw os_error(EADDRNOTAVAIL, what + ", which is not a numeric address");
  const Endpoint& endpoint = found.endpoints.front();
  Descriptor socket = open(endpoint.storage.ss_family);
  require(socket.valid(), what);
  require(!reuse_port || set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1), what);
  require(
      endpoint.storage.ss_family != AF_INET6 || set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0),
      what);
  require(bind(socket.get(), endpoint.get(), endpoint.size) == 0, what);
  return socket;
}

}  // namespace
}  // namespace detail

using detail::Descriptor;
using detail::set_option;

Listener TcpNetwork::open_listener(const Address& address, const ListenOptions& options,
                                   Site site) {
  io_->check_usable();
  detail::check_options(options);
  const std::string what = "listen on " + to_string(address);
  Descriptor socket = detail::bound_socket(address, options.reuse_port, what, [&](int family) {
    Descriptor made = detail::open_stream_socket(family, options.keepalive);
    if (made.valid()) set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
    return made;
  });
  detail::require(::listen(socket.get(), options.backlog) == 0, what);
  return detail::make_listener(std::make_unique<detail::SocketAcceptor>(std::move(socket), site),
                               site);
}

Listener TcpNetwork::open_unix_listener(const std::string& path, const ListenOptions& options,
                                        Site site) {
  io_->check_usable();
  detail::check_options(options);
  return detail::make_listener(detail::listen_on_path(path, options.backlog, site), site);
}

Promise<Stream> TcpNetwork::open_unix_stream(const std::string& path, const std::stop_token& stop,
                                             Site site) {
  io_->check_usable();
  try {
    return detail::connect_to({path}, {detail::unix_endpoint(path, "connect to " + path)}, {}, stop,
                              site);
  } catch (const std::system_error&) {
    return detail::fail_later<Stream>(std::current_exception(), site);
  }
}

DatagramSocket TcpNetwork::open_datagram_socket(const Address& address,
                                                const DatagramOptions& options, Site site) {
  io_->check_usable();
  detail::check_options(options);
  Descriptor bound = detail::bound_socket(
      address, options.reuse_port, "bind a datagram socket to " + to_string(address),
      [&](int family) {
        Descriptor made(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (!made.valid()) return made;
        set_option(made, SOL_SOCKET, SO_BROADCAST, options.broadcast ? 1 : 0);
        // Otherwise it would get the datagrams of every group that any socket has joined.
        set_option(made, IPPROTO_IP, IP_MULTICAST_ALL, 0);
        if (family == AF_INET6) set_option(made, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
        return made;
      });
  return detail::make_datagram_socket(
      std::make_unique<detail::UdpSocket>(std::move(bound), options.max_bytes, io_->datagram_room,
                                          site),
      site);
}

Stream TcpNetwork::adopt_stream(ReleasedStream released, Site site) {
  io_->check_usable();
  detail::ReleasedParts parts =
      released.parts_ ? std::move(*released.parts_) : detail::ReleasedParts();
  const int number = parts.socket.get();
  const std::string what = "adopt descriptor " + std::to_string(number);
  int type = 0;
  socklen_t size = sizeof type;
  detail::require(getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &size) == 0, what);
  if (type != SOCK_STREAM) throw detail::os_error(EPROTOTYPE, what);
  detail::Endpoint peer;
  // One that has been reset on its way has no peer any more, and its first read says so.
  if (getpeername(number, peer.get(), &peer.size) != 0) {
    detail::require(parts.was_connected, what);
    peer = detail::local_endpoint(parts.socket);
  }
  detail::require(fcntl(number, F_SETFL, fcntl(number, F_GETFL) | O_NONBLOCK) == 0, what);
  fcntl(number, F_SETFD, FD_CLOEXEC);
  set_option(parts.socket, IPPROTO_TCP, TCP_NODELAY, 1);
  Stream stream(std::make_unique<detail::StreamSocket>(std::move(parts.socket), peer, site), site);
  detail::core_of(stream).reads().set_bytes(std::move(parts.unread));
  stream.send(std::move(parts.unsent), site);
  return stream;
}

Promise<Stream> TcpNetwork::open_stream(const Address& address, const ConnectOptions& options,
                                        const std::stop_token& stop, Site site) {
  io_->check_usable();
  if (detail::Lookup numeric = detail::look_up(address, true); numeric.error == 0)
    return detail::connect_to(address, std::move(numeric.endpoints), options, stop, site);
  const auto connect = [address, options, stop, site](detail::Lookup found) {
    if (found.error != 0)
      throw detail::os_error(found.error,
                             detail::connecting_to(address) + ": " + found.explanation);
    return detail::connect_to(address, std::move(found.endpoints), options, stop, site);
  };
  return io_->start_file_job(std::make_unique<detail::Resolve>(address), 0, stop, site)
      .then(connect, site);
}

}  // namespace tickloop
