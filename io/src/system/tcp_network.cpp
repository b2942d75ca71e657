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

int option_of(const Descriptor& socket, int name, const std::string& what) {
  int value = 0;
  socklen_t size = sizeof value;
  require(getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) == 0, what);
  return value;
}

/// Applies the settings of `open_stream_socket` to an adopted socket.
void prepare_adopted(const Descriptor& socket, const std::string& what) {
  if (option_of(socket, SO_TYPE, what) != SOCK_STREAM) throw os_error(EPROTOTYPE, what);
  require(fcntl(socket.get(), F_SETFL, fcntl(socket.get(), F_GETFL) | O_NONBLOCK) == 0, what);
  fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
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
    if (made.valid() && options.reuse_address) set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
    detail::set_buffers(made, options);
    return made;
  });
  detail::require(::listen(socket.get(), options.backlog) == 0, what);
  return detail::Access::make<Listener>(
      std::make_unique<detail::SocketAcceptor>(std::move(socket), site), site);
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
  detail::prepare_adopted(parts.socket, what);
  detail::Endpoint peer;
  // A socket that was reset after its release has no peer, and its first read reports the reset.
  if (getpeername(number, peer.get(), &peer.size) != 0) {
    detail::require(parts.was_connected, what);
    peer = detail::local_endpoint(parts.socket);
  }
  Stream stream(std::make_unique<detail::StreamSocket>(std::move(parts.socket), peer, site), site);
  detail::core_of(stream).count_earlier_bytes();
  detail::core_of(stream).reads().set_bytes(std::move(parts.unread));
  if (parts.unsent.empty()) return stream;
  try {
    stream.send(std::move(parts.unsent), site);
  } catch (...) {
    stream.reset();
    throw;
  }
  detail::reset_on_close(number, false);  // Undoes `release`.
  return stream;
}

Promise<Stream> TcpNetwork::open_stream(const Address& address, const ConnectOptions& options,
                                        const std::stop_token& stop, Site site) {
  io_->check_usable();
  if (detail::Lookup numeric = detail::look_up(address, true); numeric.error == 0)
    return detail::connect_to(address, std::move(numeric.endpoints), options, stop, site);
  const auto connect = [address, options, stop, site](std::vector<detail::Endpoint> endpoints) {
    for (detail::Endpoint& each : endpoints) each.set_port(address.port);
    return detail::connect_to(address, std::move(endpoints), options, stop, site);
  };
  return detail::SharedLookup::start(*io_, address.host, detail::connecting_to(address), stop, site)
      .then(connect, site);
}

Listener TcpNetwork::adopt_acceptor(int descriptor, Site site) {
  Descriptor socket(descriptor);
  io_->check_usable();
  const std::string what = "adopt descriptor " + std::to_string(descriptor);
  if (detail::option_of(socket, SO_ACCEPTCONN, what) == 0)
    throw detail::os_error(EINVAL, what + ", which is not listening");
  detail::prepare_adopted(socket, what);
  return detail::Access::make<Listener>(
      std::make_unique<detail::SocketAcceptor>(std::move(socket), site), site);
}

Promise<std::vector<std::string>> TcpNetwork::look_up(const std::string& name,
                                                      const std::stop_token& stop, Site site) {
  io_->check_usable();
  const auto to_text = [](const std::vector<detail::Endpoint>& endpoints) {
    std::vector<std::string> hosts;
    for (const detail::Endpoint& each : endpoints) {
      std::string host = each.address().host;
      if (std::ranges::find(hosts, host) == hosts.end()) hosts.push_back(std::move(host));
    }
    return hosts;
  };
  return detail::SharedLookup::start(*io_, name, "resolve " + name, stop, site).then(to_text, site);
}

}  // namespace tickloop
