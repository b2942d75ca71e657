#include "tickloop/tcp_network.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "network/stream_core.hpp"
#include "pool/io_core.hpp"
#include "system/connector.hpp"
#include "system/endpoint.hpp"
#include "system/shared_lookup.hpp"
#include "system/stream_socket.hpp"

namespace tickloop {
namespace detail {
namespace {

void require(bool succeeded, const std::string& what) {
  if (!succeeded) throw os_error(errno, what);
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
  return Listener(std::make_unique<detail::SocketAcceptor>(std::move(socket), site), site);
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
  detail::core_of(stream).count_earlier_bytes();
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
    for (detail::Endpoint& each : found.endpoints) each.set_port(address.port);
    return detail::connect_to(address, std::move(found.endpoints), options, stop, site);
  };
  return detail::SharedLookup::start(*io_, address, stop, site).then(connect, site);
}

}  // namespace tickloop
