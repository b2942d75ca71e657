#include "tickloop/tcp_network.hpp"

#include <netinet/in.h>

#include "pool/io_core.hpp"
#include "tcp/connector.hpp"
#include "tcp/endpoint.hpp"
#include "tcp/tcp_socket.hpp"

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

}  // namespace
}  // namespace detail

Listener TcpNetwork::open_listener(const Address& address, Site site) {
  io_->check_usable();
  const auto check = [&](bool succeeded) {
    const int error = errno;
    if (!succeeded) throw detail::os_error(error, "listen on " + to_string(address));
  };
  detail::Lookup found = detail::look_up(
      {address.host == "localhost" ? "127.0.0.1" : address.host, address.port}, true);
  if (found.error != 0)
    throw detail::os_error(EADDRNOTAVAIL,
                           "listen on " + to_string(address) + ", which is not a numeric address");
  detail::Endpoint& endpoint = found.endpoints.front();
  detail::Descriptor socket = detail::open_tcp_socket(endpoint.storage.ss_family);
  check(socket.valid());
  const int on = 1;
  check(setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
  const int off = 0;
  check(endpoint.storage.ss_family != AF_INET6 ||
        setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0);
  check(bind(socket.get(), endpoint.get(), endpoint.size) == 0);
  check(::listen(socket.get(), SOMAXCONN) == 0);
  check(getsockname(socket.get(), endpoint.get(), &endpoint.size) == 0);
  return detail::make_listener(
      std::make_unique<detail::TcpAcceptor>(std::move(socket), endpoint.address(), site), site);
}

Promise<Stream> TcpNetwork::open_stream(const Address& address, const std::stop_token& stop,
                                        Site site) {
  io_->check_usable();
  if (detail::Lookup numeric = detail::look_up(address, true); numeric.error == 0)
    return detail::connect_to(address, std::move(numeric.endpoints), stop, site);
  const auto connect = [address, stop, site](detail::Lookup found) {
    if (found.error != 0)
      throw detail::os_error(found.error,
                             detail::connecting_to(address) + ": " + found.explanation);
    return detail::connect_to(address, std::move(found.endpoints), stop, site);
  };
  return io_->start_file_job(std::make_unique<detail::Resolve>(address), 0, stop, site)
      .then(connect, site);
}

}  // namespace tickloop
