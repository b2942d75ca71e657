// A request and its reply, each one packet.
#include "base/descriptor.hpp"
#include "port/port.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

/// The caller's side. Its timer keeps the loop running.
struct Call {
  Resolver<std::string> resolver;
  TimerId timeout;
};

/// Lives in the timer of a fetch.
class FetchTimeout final : public Attempt, public OnLoopHeap {
 public:
  FetchTimeout(SimulatedHost& server, Resolver<std::string> resolver)
      : network_(server.network.shared_from_this()),
        server_(server),
        resolver_(std::move(resolver)) {
    network_->attempts.push_back(*this);
  }
  ~FetchTimeout() {
    if (linked()) unlink();
  }

  void fail(int error) noexcept override {
    Access::state(resolver_).reject(
        failure_of(error, [this] { return "fetch from " + server_.name(); }));
    clear_timer(timer);
  }

  TimerId timer;

 private:
  std::shared_ptr<NetworkModel> network_;
  SimulatedHost& server_;
  Resolver<std::string> resolver_;
};

class Reply final : public Packet {
 public:
  Reply(SimulatedHost& server, SimulatedHost& client, Site origin, Call call)
      : Packet(server, client, origin), call_(std::move(call)) {}

  void arrive() override {
    if (failure) {
      call_.resolver.reject(failure);
    } else {
      call_.resolver.resolve(std::move(bytes));
    }
    clear_timer(call_.timeout);
  }

  std::exception_ptr failure;

 private:
  Call call_;
};

class Request final : public Packet {
 public:
  Request(SimulatedHost& client, SimulatedHost& server, Site origin, Call call)
      : Packet(client, server, origin), call_(std::move(call)) {}

  void arrive() override {
    auto work = [reply = std::make_unique<Reply>(to, from, site, std::move(call_)),
                 request = std::move(bytes)]() mutable {
      handle(std::move(request), std::move(reply));
    };
    to.program_run() != nullptr ? to.program_run()->adopt(TaskInit(std::move(work)), site, false)()
                                : work();
  }

 private:
  static void handle(std::string bytes, std::unique_ptr<Reply> reply) {
    SimulatedHost& server = reply->from;
    const Site site = reply->site;
    if (server.handlers_run && server.handlers_run->dead()) server.handler = nullptr;
    const Promise<std::string> answer =
        server.handler
            ? server.handler(std::move(bytes))
            : Promise<std::string>::reject(os_error(ECONNREFUSED, "fetch from " + server.name()));
    auto send = [network = server.network.shared_from_this(), reply = std::move(reply)](
                    StateOf<std::string>& source, StateOf<void>& sent, Site /*site*/) mutable {
      reply->failure = source.reason();
      if (source.fulfilled()) reply->bytes = source.take();
      network->send(std::move(reply));
      sent.fulfil();
    };
    react<Promise<void>>(Access::state(answer), site, std::move(send));
  }

  Call call_;
};

}  // namespace

Promise<std::string> start_fetch(SimulatedHost& from, SimulatedHost& to, std::string request,
                                 Duration timeout, const std::stop_token& stop, Site site) {
  from.network.check_usable();
  const auto what = [name = to.name()] { return "fetch from " + name; };
  if (is_cancelled(stop)) return cancelled_wait<std::string>(what);
  Deferred<std::string> result = with_resolvers<std::string>();
  auto limit = std::make_unique<FetchTimeout>(to, result.resolver);
  TimerId& timer = limit->timer;
  timer =
      start_timer(timeout, TaskInit([limit = std::move(limit)] { limit->fail(ETIMEDOUT); }), site);
  const auto undo = [timer] {
    clear_timer(timer);
    return true;
  };
  undo_on_cancel(Access::state(result.promise), PendingWait::Role::active, stop, what, undo, site);
  if (Access::state(result.promise).pending() && !from.is_unusable()) {
    auto packet =
        std::make_unique<Request>(from, to, site, Call{std::move(result.resolver), timer});
    packet->bytes = std::move(request);
    from.network.send(std::move(packet));
  }
  return std::move(result.promise);
}

}  // namespace tickloop::detail
