// A simulated host's `listen` and `connect`.
#include "simulated/connection.hpp"
#include "tickloop/sleep.hpp"

namespace tickloop::detail {
namespace {

/// A pending connect. It keeps the loop alive, since packets do not.
class Handshake final : public Attempt, public std::enable_shared_from_this<Handshake> {
 public:
  Handshake(SimulatedHost& client, SimulatedHost& server, Address local, Address peer,
            ConnectOptions options, PromiseState& result, const std::stop_token& stop, Site origin)
      : Attempt(client.network, "connect to " + to_string(peer), result, stop, origin),
        client_(client),
        server_(server),
        local_(std::move(local)),
        address_(std::move(peer)),
        options_(std::move(options)) {
    keep_loop_alive();
  }
  // Still pending only if its last packet was dropped, as in a crash.
  ~Handshake() override { give_up(network_->running() ? ECONNRESET : ECANCELED); }

  void start() { transmit(client_, server_, &Handshake::answer); }

 private:
  void transmit(SimulatedHost& from, SimulatedHost& to, void (Handshake::*step)()) {
    const auto is_wanted = [this] { return is_pending() || connection_; };
    auto packet = std::make_unique<Packet>(from, to, site, "", [=, this](Packet& /*empty*/) {
      if (is_wanted()) (this->*step)();
    });
    packet->is_local = is_unix();
    packet->retry = {1s, 6, shared_from_this(), is_wanted, [this] { give_up(ETIMEDOUT); }};
    network_->send(std::move(packet));
  }

  bool is_unix() const noexcept { return &client_ == &server_ && local_.port == 0; }
  SimulatedAcceptor* acceptor() const {
    return pick(server_.acceptors, listener_key(address_), network_->random);
  }

  // `answer`, `conclude` and `admit` handle the three packets of TCP's handshake.

  void answer() {
    const SimulatedAcceptor* found = acceptor();
    refused_ = found == nullptr;
    if (found != nullptr) servers_options_ = found->options;
    servers_run_ = server_.run;
    if (found != nullptr && found->is_full()) return try_again_later();
    transmit(server_, client_, &Handshake::conclude);
  }

  /// A full backlog ignores the request. TCP sends it again, as after a loss.
  void try_again_later() {
    constexpr int most_tries = 7;
    const Duration wait = is_unix() ? 10ms : 1s * (1 << ignored_++);
    const auto again = [self = shared_from_this()] {
      if (self->is_pending())
        self->ignored_ == most_tries ? self->give_up(ETIMEDOUT) : self->start();
    };
    run_as_io_at(later(loop_time(), wait), TaskInit(again), site);
  }

  void conclude() {
    if (clients_run_ != client_.run) return give_up(ECANCELED);
    if (refused_)
      return give_up(is_unix() && !address_.host.starts_with('@') ? ENOENT : ECONNREFUSED);
    connection_ =
        std::make_shared<Connection>(client_, options_, server_, servers_options_, is_unix(), site);
    static_cast<StateOf<Stream>*>(promise())->fulfil(
        Stream(connection_->open(0, local_, address_), site));
    end(nullptr);
    transmit(client_, server_, &Handshake::admit);
  }

  void admit() {
    std::unique_ptr<Transport> socket = connection_->open(1, address_, local_);
    if (SimulatedAcceptor* found = acceptor(); found != nullptr && servers_run_ == server_.run) {
      found->add(std::move(socket));
    } else {
      socket->abort();
    }
  }

  SimulatedHost& client_;
  SimulatedHost& server_;
  Address local_;
  Address address_;
  ConnectOptions options_;
  ListenOptions servers_options_;
  std::uint32_t servers_run_ = 0;
  const std::uint32_t clients_run_ = client_.run;
  int ignored_ = 0;
  bool refused_ = false;
  std::shared_ptr<Connection> connection_;
};

Promise<Stream> start_handshake(SimulatedHost& client, SimulatedHost& server, Address local,
                                const Address& peer, const ConnectOptions& options,
                                const std::stop_token& stop, Site site) {
  const auto what = [peer] { return "connect to " + to_string(peer); };
  if (is_cancelled(stop)) return cancelled_wait<Stream>(what);
  if (client.is_unusable()) return fail_later<Stream>(failure_of(EHOSTDOWN, what), site);
  Promise<Stream> result = new_promise<Stream>();
  std::make_shared<Handshake>(client, server, std::move(local), peer, options,
                              Access::state(result), stop, site)
      ->start();
  return result;
}

Listener start_listener(SimulatedHost& host, const Address& address, const ListenOptions& options,
                        Site site) {
  host.network.check_usable();
  host.check_is_up("listen on " + to_string(address));
  check_options(options);
  const auto other = host.acceptors.find(listener_key(address));
  if (other != host.acceptors.end() &&
      !(address.port != 0 && options.reuse_port && other->second->options.reuse_port))
    throw os_error(EADDRINUSE, "listen on " + to_string(address));
  return Access::make<Listener>(std::make_unique<SimulatedAcceptor>(host, address, options), site);
}

}  // namespace

std::uint16_t SimulatedHost::free_port() noexcept {
  constexpr int first = 49'152;
  constexpr int count = 16'384;
  for (int tries = 0; tries < count; ++tries) {
    const auto port = static_cast<std::uint16_t>(first + ports_given_++ % count);
    if (!acceptors.contains(std::to_string(port)) && !datagram_sockets.contains(port)) return port;
  }
  return 0;
}

void SimulatedHost::check_is_own(const Address& address, const std::string& what) const {
  if (address.host != name_ && address.host != "*" && address.host != "0.0.0.0" &&
      address.host != "::")
    throw os_error(EADDRNOTAVAIL, what + ", which is neither \"" + name_ + "\" nor 0.0.0.0");
}

Listener SimulatedHost::open_listener(const Address& address, const ListenOptions& options,
                                      Site site) {
  check_is_own(address, "listen on " + to_string(address));
  const std::uint16_t port = address.port != 0 ? address.port : free_port();
  if (port == 0) throw os_error(EADDRINUSE, "listen on " + to_string(address));
  return start_listener(*this, {name_, port}, options, site);
}

Listener SimulatedHost::open_unix_listener(const std::string& path, const ListenOptions& options,
                                           Site site) {
  return start_listener(*this, {path}, options, site);
}

Promise<Stream> SimulatedHost::open_stream(const Address& address, const ConnectOptions& options,
                                           const std::stop_token& stop, Site site) {
  const std::string what = "connect to " + to_string(address);
  SimulatedHost* server = network.find_host(address.host);
  try {
    if (server == nullptr) throw os_error(EHOSTUNREACH, what + ": unknown host");
    if (!options.local.host.empty())
      check_is_own(options.local, what + " from " + options.local.host);
  } catch (const std::system_error&) {
    return fail_later<Stream>(std::current_exception(), site);
  }
  return start_handshake(*this, *server,
                         {name_, options.local.port != 0 ? options.local.port : free_port()},
                         address, options, stop, site);
}

Promise<Stream> SimulatedHost::open_unix_stream(const std::string& path,
                                                const std::stop_token& stop, Site site) {
  return start_handshake(*this, *this, {}, {path}, {}, stop, site);
}

Stream SimulatedHost::adopt_stream(ReleasedStream /*released*/, Site /*site*/) {
  throw os_error(EOPNOTSUPP, "adopt a real socket on the simulated host " + name_);
}

Listener SimulatedHost::adopt_acceptor(int descriptor, Site /*site*/) {
  const Descriptor closed(descriptor);
  throw os_error(EOPNOTSUPP, "adopt a real socket on the simulated host " + name_);
}

Promise<std::vector<std::string>> SimulatedHost::look_up(const std::string& name,
                                                         const std::stop_token& stop, Site site) {
  using Names = std::vector<std::string>;
  const auto what = [&] { return "resolve " + name; };
  if (is_cancelled(stop)) return cancelled_wait<Names>(what);
  if (is_unusable()) return fail_later<Names>(failure_of(EHOSTDOWN, what), site);
  if (network.find_host(name) == nullptr)
    return fail_later<Names>(failure_of(EHOSTUNREACH, [&] { return what() + ": unknown host"; }),
                             site);
  return sleep_for(10us, stop, site).then([name] { return Names{name}; }, site);
}

SimulatedAcceptor::SimulatedAcceptor(SimulatedHost& host, Address place,
                                     const ListenOptions& settings)
    : options(settings), network_(host.network.shared_from_this()), host_(host) {
  address = std::move(place);
  host.acceptors.emplace(listener_key(address), this);
}

SimulatedAcceptor::~SimulatedAcceptor() {
  remove_entry(host_.acceptors, listener_key(address), this);
  for (const auto& socket : waiting_) socket->abort();
}

int SimulatedAcceptor::accept(std::unique_ptr<Transport>& accepted) {
  if (waiting_.empty()) return network_->running() ? EAGAIN : ENETDOWN;
  accepted = std::move(waiting_.front());
  waiting_.pop_front();
  return 0;
}

void SimulatedAcceptor::add(std::unique_ptr<Transport> socket) {
  waiting_.push_back(std::move(socket));
  notify_now();
}

}  // namespace tickloop::detail
