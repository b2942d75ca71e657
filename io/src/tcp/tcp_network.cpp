#include "tickloop/tcp_network.hpp"

#include <netinet/in.h>

#include "io_core.hpp"
#include "tcp/endpoint.hpp"
#include "tcp/tcp_socket.hpp"
#include "tickloop/detail/cancellation.hpp"

namespace tickloop {
namespace detail {
namespace {

std::string connecting_to(const Address& address) { return "connect to " + to_string(address); }

class Resolve final : public PoolJobOf<Lookup> {
 public:
  explicit Resolve(Address address) : address_(std::move(address)) {}

  [[nodiscard]] std::string describe() const override { return connecting_to(address_); }

 private:
  void work() override {
    mark_waiting_outside();
    result_ = look_up(address_, false);
  }

  Address address_;
};

/// Tries each endpoint in turn. It owns itself until it has settled its promise.
class Connector final : public Hold, PollableOwner {
 public:
  Connector(Address address, Resolver<Stream> resolver)
      : address_(std::move(address)), resolver_(std::move(resolver)) {}

  void start(Engine& engine, std::vector<Endpoint> endpoints, Site site) noexcept {
    endpoints_ = std::move(endpoints);
    attach(engine, site, true);
    try_next(0);
  }

  [[nodiscard]] std::string describe() const override { return connecting_to(address_); }

  void end_with_loop() noexcept override {
    Access::state(resolver_).reject(cancellation_of([this] { return describe(); }));
    delete this;
  }

 private:
  void try_next(int last_error) noexcept {
    try {
      socket_.reset();
      while (!socket_ && tried_ < endpoints_.size()) last_error = dial(endpoints_[tried_++]);
      if (socket_) return;
      throw os_error(last_error, describe());
    } catch (...) {
      resolver_.reject(std::current_exception());
      delete this;
    }
  }

  int dial(Endpoint& endpoint) {
    Descriptor socket = open_tcp_socket(endpoint.storage.ss_family);
    if (!socket.valid()) return errno;
    // After EINTR the connection goes on being made, just as after EINPROGRESS.
    if (connect(socket.get(), endpoint.get(), endpoint.size) != 0 && errno != EINPROGRESS &&
        errno != EINTR)
      return errno;
    socket_ = std::make_unique<TcpSocket>(*engine(), std::move(socket), endpoint.address(), site());
    socket_->owner = this;
    return 0;
  }

  void on_ready() override {
    if (const int error = socket_->pending_error(); error != 0) {
      try_next(error);
      return;
    }
    const std::unique_ptr<Connector> self(this);
    resolver_.resolve(make_stream(*engine(), std::move(socket_), site()));
  }

  Address address_;
  Resolver<Stream> resolver_;
  std::vector<Endpoint> endpoints_;
  std::size_t tried_ = 0;
  std::unique_ptr<TcpSocket> socket_;
};

Promise<Stream> connect_to(Engine& engine, const Address& address, Lookup found,
                           const std::stop_token& stop, Site site) {
  if (found.error != 0)
    throw os_error(found.error, connecting_to(address) + ": " + found.explanation);
  Deferred<Stream> result = with_resolvers<Stream>();
  auto* connector = new Connector(address, std::move(result.resolver));
  connector->start(engine, std::move(found.endpoints), site);
  cancel_on(
      stop, result.promise, [&] { return connecting_to(address); },
      [connector] { delete connector; }, site);
  // It failed before anything was sent.
  if (result.promise.rejected()) {
    result.promise.catch_error([] {}, site);
    return fail_later<Stream>(Access::state(result.promise).reason(), site);
  }
  return std::move(result.promise);
}

}  // namespace
}  // namespace detail

Listener TcpNetwork::open_listener(const Address& address, Site site) {
  detail::Engine& engine = io_->live_engine();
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
      engine,
      std::make_unique<detail::TcpAcceptor>(engine, std::move(socket), endpoint.address(), site),
      site);
}

Promise<Stream> TcpNetwork::open_stream(const Address& address, const std::stop_token& stop,
                                        Site site) {
  detail::Engine& engine = io_->live_engine();
  if (detail::Lookup numeric = detail::look_up(address, true); numeric.error == 0)
    return detail::connect_to(engine, address, std::move(numeric), stop, site);
  const auto connect = [&engine, address, stop, site](detail::Lookup found) {
    return detail::connect_to(engine, address, std::move(found), stop, site);
  };
  return io_->start_file_job(std::make_unique<detail::Resolve>(address), 0, stop, site)
      .then(connect, site);
}

}  // namespace tickloop
