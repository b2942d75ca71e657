#include "system/connector.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <list>

#include "port/port.hpp"
#include "system/stream_socket.hpp"

namespace tickloop::detail {
namespace {

constexpr Duration attempt_delay = 250ms;

void alternate_families(std::vector<Endpoint>& endpoints) {
  for (auto next = endpoints.begin() + 1; next < endpoints.end(); ++next) {
    const auto other = std::find_if(next, endpoints.end(), [&](const Endpoint& each) {
      return each.storage.ss_family != next[-1].storage.ss_family;
    });
    if (other != endpoints.end()) std::rotate(next, other, other + 1);
  }
}

/// Whether `error` means at most that this machine has no way to reach one of the addresses.
bool says_little(int error) noexcept {
  return error == 0 || error == ENETUNREACH || error == EAFNOSUPPORT || error == EADDRNOTAVAIL;
}

class Connector final : public PendingWait {
 public:
  Connector(Address address, std::vector<Endpoint> endpoints, ConnectOptions options,
            PromiseState& result, const std::stop_token& stop, Site origin)
      : PendingWait(origin),
        address_(std::move(address)),
        endpoints_(std::move(endpoints)),
        options_(std::move(options)) {
    begin_wait(&result, Role::active, stop);
    keep_loop_alive();
  }
  ~Connector() override { clear_timer(timer_); }

  /// Throws the connection error if nothing is left to try or to wait for.
  void try_next() {
    clear_timer(timer_);
    bool dialled = false;
    while (!dialled && tried_ < endpoints_.size()) dialled = dial(endpoints_[tried_++]);
    if (error_ == EAGAIN && endpoints_[0].storage.ss_family == AF_UNIX) {
      tried_ = 0;
      error_ = 0;
      backlog_wait_ = std::clamp<Duration>(2 * backlog_wait_, 1ms, 50ms);
      timer_ = start_timer(backlog_wait_, TaskInit([this] { go_on(); }), site);
      return;
    }
    if (attempts_.empty()) throw os_error(error_, describe());
    if (tried_ < endpoints_.size())
      timer_ = start_timer(attempt_delay, TaskInit([this] { go_on(); }), site);
  }

  std::string describe() const override { return connecting_to(address_); }

 private:
  struct Dialling final : ReadinessListener {
    void on_ready() override { connector->on_ready(*this); }

    Connector* connector = nullptr;
    std::unique_ptr<StreamSocket> socket;
  };

  void go_on() noexcept {
    if (is_cancelled()) return cancel();
    try {
      try_next();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  void note(int error) noexcept {
    if (says_little(error_)) error_ = error;
  }

  bool bind_locally(const Descriptor& socket, const Endpoint& peer) const {
    Address local = options_.local;
    if (local == Address()) return true;
    if (local.host.empty() || local.host == "*")
      local.host = peer.storage.ss_family == AF_INET6 ? "::" : "0.0.0.0";
    const Lookup found = look_up_numeric(local);
    errno = found.error != 0 ? EADDRNOTAVAIL : EAFNOSUPPORT;
    if (found.error != 0 || found.endpoints[0].storage.ss_family != peer.storage.ss_family)
      return false;
    // Without IP_BIND_ADDRESS_NO_PORT, `bind` would reserve a port for all peers, and ports would
    // soon run out.
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(socket.get(), found.endpoints[0].get(), found.endpoints[0].size) == 0;
  }

  bool dial(Endpoint& endpoint) {
    Descriptor socket = open_stream_socket(endpoint.storage.ss_family, options_.keepalive);
    set_buffers(socket, options_);
    // After EINTR the connect continues in the background, just as after EINPROGRESS.
    if (!socket.valid() || !bind_locally(socket, endpoint) ||
        (connect(socket.get(), endpoint.get(), endpoint.size) != 0 && errno != EINPROGRESS &&
         errno != EINTR)) {
      note(errno);
      return false;
    }
    Dialling& attempt = attempts_.emplace_back();
    attempt.connector = this;
    attempt.socket = std::make_unique<StreamSocket>(std::move(socket), endpoint, site);
    attempt.socket->listener = &attempt;
    return true;
  }

  void on_ready(Dialling& attempt) {
    if (is_cancelled()) return cancel();
    int error = attempt.socket->connect_error();
    if (error == 0 && endpoints_[0].storage.ss_family != AF_UNIX &&
        attempt.socket->connected_to_itself()) {
      attempt.socket->abort();  // Frees the port at once, for a server that starts later.
      error = ECONNREFUSED;
    }
    if (error != 0) {
      note(error);
      attempts_.remove_if([&](const Dialling& each) { return &each == &attempt; });
      return go_on();
    }
    const std::unique_ptr<Connector> self(this);
    static_cast<StateOf<Stream>*>(promise())->fulfil(Stream(std::move(attempt.socket), site));
  }

  Address address_;
  std::vector<Endpoint> endpoints_;
  ConnectOptions options_;
  Duration backlog_wait_{};
  std::size_t tried_ = 0;
  std::list<Dialling> attempts_;
  TimerId timer_;
  int error_ = 0;
};

}  // namespace

std::string connecting_to(const Address& address) { return "connect to " + to_string(address); }

Promise<Stream> connect_to(const Address& address, std::vector<Endpoint> endpoints,
                           const ConnectOptions& options, const std::stop_token& stop, Site site) {
  if (is_cancelled(stop)) return cancelled_wait<Stream>([&] { return connecting_to(address); });
  alternate_families(endpoints);
  Promise<Stream> result = new_promise<Stream>();
  auto connector = std::make_unique<Connector>(address, std::move(endpoints), options,
                                               Access::state(result), stop, site);
  try {
    connector->try_next();
  } catch (const std::system_error&) {
    result = {};
    return fail_later<Stream>(std::current_exception(), site);
  }
  static_cast<void>(connector.release());  // NOLINT(bugprone-unused-return-value): it owns itself
  return result;
}

}  // namespace tickloop::detail
