// A simulated host's `listen` and `connect`.
#include "base/descriptor.hpp"
#include "port/port.hpp"
#include "simulated/connection.hpp"

namespace tickloop::detail {
namespace {

/// A connect that is under way. It keeps the loop running, as the packets do not.
class Handshake final : public LoopResource,
                        public Attempt,
                        public std::enable_shared_from_this<Handshake> {
 public:
  Handshake(Host& client, Host& server, std::uint16_t port, Resolver<Stream> resolver, Site site)
      : network_(client.network.shared_from_this()),
        client_(client),
        server_(server),
        address_{server.name, port},
        resolver_(std::move(resolver)) {
    network_->check_usable();
    attach(site, true);
    network_->attempts.push_back(*this);
  }
  ~Handshake() {
    if (Attempt::linked()) Attempt::unlink();
  }

  void start() { transmit(client_, server_, &Handshake::answer); }

  void fail(int error) noexcept override {
    if (!attached()) return;
    detach();
    Access::state(resolver_).reject(failure_of(error, [this] { return describe(); }));
  }

  void give_up() noexcept { detach(); }

  std::string describe() const override { return "connect to " + to_string(address_); }
  void on_loop_destroyed() noexcept override { fail(ECANCELED); }

 private:
  void transmit(Host& from, Host& to, void (Handshake::*step)()) {
    constexpr Reliable::Policy linux_default{1s, 6};
    auto packet = std::make_unique<Reliable>(from, to, site(), linux_default);
    packet->owner = shared_from_this();
    packet->wanted = [this] { return attached() || connection_; };
    packet->on_timeout = [this] { fail(ETIMEDOUT); };
    packet->on_arrival = [this, step](const std::string& /*none*/) {
      if (attached() || connection_) (this->*step)();
    };
    network_->send(std::move(packet));
  }

  // TCP's three packets.

  void answer() {
    refused_ = !server_.acceptors.contains(address_.port);
    transmit(server_, client_, &Handshake::conclude);
  }

  void conclude() {
    if (refused_) {
      fail(ECONNREFUSED);
      return;
    }
    connection_ = std::make_shared<Connection>(client_, server_, site());
    resolver_.resolve(make_stream(connection_->open(0, address_), site()));
    resolver_ = {};  // It would keep the promise, and so the stream, alive.
    detach();
    transmit(client_, server_, &Handshake::admit);
  }

  void admit() {
    std::unique_ptr<Socket> socket = connection_->open(1, {client_.name, client_.free_port()});
    if (const auto found = server_.acceptors.find(address_.port);
        found != server_.acceptors.end()) {
      found->second->add(std::move(socket));
    } else {
      socket->abort();
    }
  }

  std::shared_ptr<NetworkModel> network_;
  Host& client_;
  Host& server_;
  Address address_;
  Resolver<Stream> resolver_;
  bool refused_ = false;
  std::shared_ptr<Connection> connection_;
};

}  // namespace

std::uint16_t Host::free_port() noexcept {
  constexpr int first = 49'152;
  constexpr int count = 16'384;
  for (int tries = 0; tries < count; ++tries) {
    const auto port = static_cast<std::uint16_t>(first + ports_given_++ % count);
    if (!acceptors.contains(port)) return port;
  }
  return 0;
}

Listener Host::open_listener(const Address& address, Site site) {
  network.check_usable();
  if (address.host != name && address.host != "0.0.0.0" && address.host != "::") {
    throw os_error(EADDRNOTAVAIL, "listen on " + to_string(address) + ", which is neither \"" +
                                      name + "\" nor 0.0.0.0");
  }
  const std::uint16_t port = address.port != 0 ? address.port : free_port();
  if (port == 0 || acceptors.contains(port))
    throw os_error(EADDRINUSE, "listen on " + to_string(address));
  return make_listener(std::make_unique<SimulatedAcceptor>(*this, port), site);
}

Promise<Stream> Host::open_stream(const Address& address, const std::stop_token& stop, Site site) {
  const auto what = [address] { return "connect to " + to_string(address); };
  if (stop.stop_requested()) return cancelled_at_once<Stream>(what);
  Host* server = network.find_host(address.host);
  if (server == nullptr)
    return fail_later<Stream>(
        std::make_exception_ptr(os_error(EHOSTUNREACH, what() + ": unknown host")), site);
  Deferred<Stream> result = with_resolvers<Stream>();
  const auto handshake =
      std::make_shared<Handshake>(*this, *server, address.port, std::move(result.resolver), site);
  handshake->start();
  const auto undo = [raw = handshake.get()] {
    raw->give_up();
    return true;
  };
  cancel_on(stop, Access::state(result.promise), what, undo, site);
  return std::move(result.promise);
}

SimulatedAcceptor::SimulatedAcceptor(Host& host, std::uint16_t port)
    : network_(host.network.shared_from_this()), host_(host) {
  address = {host.name, port};
  host.acceptors[port] = this;
}

SimulatedAcceptor::~SimulatedAcceptor() {
  host_.acceptors.erase(address.port);
  for (const auto& socket : waiting_) socket->abort();
}

int SimulatedAcceptor::accept(std::unique_ptr<Socket>& accepted) {
  if (waiting_.empty()) return network_->running() ? EAGAIN : ENETDOWN;
  accepted = std::move(waiting_.front());
  waiting_.pop_front();
  return 0;
}

void SimulatedAcceptor::add(std::unique_ptr<Socket> socket) {
  waiting_.push_back(std::move(socket));
  notify();
}

void SimulatedAcceptor::wake_later() noexcept {
  const auto wake = [network = network_, &host = host_, port = address.port] {
    if (host.acceptors.contains(port)) host.acceptors.at(port)->notify();
  };
  enqueue(Source::io, TaskInit(wake), Site());
}

}  // namespace tickloop::detail
