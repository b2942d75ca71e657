// A request and its reply, each one packet.
#include "simulated/fabric.hpp"
#include "tickloop/detail/cancellation.hpp"
#include "tickloop/detail/descriptor.hpp"

namespace tickloop::detail {
namespace {

/// The caller's side. Its timer keeps the loop running.
struct Call {
  Resolver<std::string> resolver;
  TimerId timeout;
};

class Reply final : public Packet {
 public:
  Reply(Host& server, Host& client, Site origin, Call call)
      : Packet(server, client, origin), call_(std::move(call)) {}

  void arrive() override {
    if (failure) {
      call_.resolver.reject(failure);
    } else {
      call_.resolver.resolve(std::move(bytes));
    }
    clear_timer(to.fabric.engine(), call_.timeout);
  }

  std::exception_ptr failure;

 private:
  Call call_;
};

class Request final : public Packet {
 public:
  Request(Host& client, Host& server, Site origin, Call call)
      : Packet(client, server, origin), call_(std::move(call)) {}

  void arrive() override {
    auto reply = std::make_unique<Reply>(to, from, site, std::move(call_));
    const Promise<std::string> answer =
        to.handler ? to.handler(std::move(bytes))
                   : Promise<std::string>::reject(os_error(ECONNREFUSED, "fetch from " + to.name));
    auto send = [fabric = to.fabric.shared_from_this(), reply = std::move(reply)](
                    StateOf<std::string>& source, StateOf<void>& sent, Site /*site*/) mutable {
      reply->failure = source.reason();
      if (source.fulfilled()) reply->bytes = source.take();
      fabric->send(std::move(reply));
      sent.fulfil();
    };
    react<Promise<void>>(Access::state(answer), site, std::move(send));
  }

 private:
  Call call_;
};

}  // namespace

Promise<std::string> start_fetch(Host& from, Host& to, std::string request, Duration timeout,
                                 const std::stop_token& stop, Site site) {
  Engine& engine = from.fabric.engine();
  Deferred<std::string> result = with_resolvers<std::string>();
  auto give_up = [resolver = result.resolver, fabric = from.fabric.shared_from_this(), &to] {
    resolver.reject(os_error(ETIMEDOUT, "fetch from " + to.name));
  };
  const TimerId timer = start_timer(engine, timeout, TaskInit(std::move(give_up)), site);
  cancel_on(
      stop, result.promise, [&] { return "fetch from " + to.name; },
      [&engine, timer] { clear_timer(engine, timer); }, site);
  if (!result.promise.settled()) {
    auto packet =
        std::make_unique<Request>(from, to, site, Call{std::move(result.resolver), timer});
    packet->bytes = std::move(request);
    from.fabric.send(std::move(packet));
  }
  return std::move(result.promise);
}

}  // namespace tickloop::detail
