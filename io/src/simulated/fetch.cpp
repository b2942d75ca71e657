// A request and its reply, each one packet.
#include "simulated/network_model.hpp"

namespace tickloop {
namespace detail {
namespace {

void answer(SimulatedHost& server, SimulatedHost& client, std::string request,
            const std::shared_ptr<Attempt>& call) {
  if (server.handlers_run && server.handlers_run->dead()) server.handler = nullptr;
  const Promise<std::string> reply =
      server.handler
          ? server.handler(std::move(request))
          : Promise<std::string>::reject(os_error(ECONNREFUSED, "fetch from " + server.name()));
  // `call` keeps the network alive. The packet is tied to the current run of each host.
  auto send = [call, packet = std::make_unique<Packet>(server, client, call->site, "", nullptr)](
                  StateOf<std::string>& source, StateOf<void>& sent, Site /*site*/) mutable {
    if (source.fulfilled()) packet->bytes = source.take();
    packet->on_arrival = [call, failure = source.reason()](Packet& arrived) {
      if (call->is_pending() && !failure)
        static_cast<StateOf<std::string>*>(call->promise())->fulfil(std::move(arrived.bytes));
      call->end(failure);
    };
    NetworkModel& network = packet->from.network;
    network.send(std::move(packet));
    sent.fulfil();
  };
  react<Promise<void>>(Access::state(reply), call->site, std::move(send));
}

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
  const auto arrive = [call](Packet& packet) {
    auto work = [call, &server = packet.to, &client = packet.from,
                 bytes = std::move(packet.bytes)]() mutable {
      answer(server, client, std::move(bytes), call);
    };
    HostOwner* run = packet.to.program_run();
    run != nullptr ? run->adopt(TaskInit(std::move(work)), call->site, false)() : work();
  };
  from.network.send(std::make_unique<Packet>(from, to, site, std::move(request), arrive));
  return result;
}

}  // namespace
}  // namespace detail

Promise<std::string> SimulatedNetwork::fetch(const std::string& from, const std::string& to,
                                             std::string request, FetchOptions options,
                                             const std::stop_token& stop, Site site) {
  if (!network_->running()) detail::misuse("this network's Io, or its Loop, has been destroyed");
  if (options.timeout <= Duration::zero())
    return detail::bad_argument<std::string>("fetch: the timeout must be positive", site);
  detail::SimulatedHost* server = network_->find_host(to);
  if (server == nullptr) {
    const auto what = [&] { return "fetch from " + to + ": unknown host"; };
    return detail::fail_later<std::string>(detail::failure_of(EHOSTUNREACH, what), site);
  }
  return detail::rejecting_bad_arguments(site, [&] {
    return detail::start_fetch(network_->host(from), *server, std::move(request), options.timeout,
                               stop, site);
  });
}

}  // namespace tickloop
