// A request and its reply, each one packet.
#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

using Call = std::shared_ptr<Attempt>;

class Reply final : public Packet {
 public:
  Reply(SimulatedHost& server, SimulatedHost& client, Site origin, Call call)
      : Packet(server, client, origin), call_(std::move(call)) {}

  void arrive() override {
    if (call_->is_pending() && !failure)
      static_cast<StateOf<std::string>*>(call_->promise())->fulfil(std::move(bytes));
    call_->end(failure);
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
  Promise<std::string> result = new_promise<std::string>();
  const auto call =
      std::make_shared<Attempt>(from.network, what(), Access::state(result), stop, site);
  call->timer = start_timer(timeout, TaskInit([call] { call->give_up(ETIMEDOUT); }), site);
  if (from.is_unusable()) return result;
  auto packet = std::make_unique<Request>(from, to, site, call);
  packet->bytes = std::move(request);
  from.network.send(std::move(packet));
  return result;
}

}  // namespace tickloop::detail
