#include "tickloop/simulated_network.hpp"

#include <stdexcept>

#include "io_core.hpp"
#include "tickloop/detail/descriptor.hpp"

namespace tickloop {

SimulatedNetwork::SimulatedNetwork(Io& io, NetworkOptions options)
    : io_(detail::core_of(io)), options_(options), random_(options.seed) {
  if (options.min_latency < Duration::zero() || options.max_latency < options.min_latency) {
    throw std::invalid_argument("tickloop: latencies must satisfy 0 <= min_latency <= max_latency");
  }
}

void SimulatedNetwork::serve(const std::string& host,
                             std::function<std::string(std::string)> handler) {
  handlers_[host] = std::move(handler);
}

Promise<std::string> SimulatedNetwork::fetch(const std::string& host, std::string request,
                                             Site site) {
  const auto found = handlers_.find(host);
  if (found == handlers_.end())
    return Promise<std::string>::reject(detail::os_error(EHOSTUNREACH, "fetch " + host));
  const auto spread =
      static_cast<std::uint64_t>((options_.max_latency - options_.min_latency).count());
  const Duration latency = options_.min_latency + Duration(random_.below(spread + 1));
  Deferred<std::string> reply = with_resolvers<std::string>();
  auto answer = [resolver = reply.resolver, handler = found->second, request = std::move(request)] {
    try {
      resolver.resolve(handler(request));
    } catch (...) {
      resolver.reject(std::current_exception());
    }
  };
  io_->deliver_at(detail::later(detail::now_of(io_->live_engine()), latency),
                  detail::TaskInit(std::move(answer)), site);
  return reply.promise;
}

}  // namespace tickloop
