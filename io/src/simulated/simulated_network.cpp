#include "tickloop/simulated_network.hpp"

#include <stdexcept>

#include "simulated/connection.hpp"
#include "simulated/fabric.hpp"
#include "tickloop/detail/descriptor.hpp"

namespace tickloop {
namespace {

template <class F>
void change_paths(detail::Fabric& fabric, const std::string& a, const std::string& b,
                  Direction direction, const F& change) {
  const detail::Host& first = fabric.host(a);
  const detail::Host& second = fabric.host(b);
  change(fabric.path(first, second));
  if (direction == Direction::both) change(fabric.path(second, first));
}

}  // namespace

SimulatedNetwork::SimulatedNetwork(Io& io, const NetworkOptions& options)
    : fabric_(std::make_shared<detail::Fabric>(detail::core_of(io), options)) {}

SimulatedNetwork::~SimulatedNetwork() {
  if (fabric_->out_of_reach()) {
    detail::leak(fabric_);
  } else {
    fabric_->shut_down();
  }
}

Network& SimulatedNetwork::add_host(const std::string& name) { return fabric_->add_host(name); }

Network& SimulatedNetwork::host(const std::string& name) { return fabric_->host(name); }

void SimulatedNetwork::set_handler(const std::string& host,
                                   std::function<Promise<std::string>(std::string)> handler) {
  fabric_->host(host).handler = std::move(handler);
}

Promise<std::string> SimulatedNetwork::fetch(const std::string& from, const std::string& to,
                                             std::string request, FetchOptions options,
                                             const std::stop_token& stop, Site site) {
  detail::Host& client = fabric_->host(from);
  if (options.timeout <= Duration::zero())
    throw std::invalid_argument("tickloop: a fetch's timeout must be positive");
  if (!fabric_->running()) detail::misuse("this network's Io, or its Loop, has been destroyed");
  detail::Host* server = fabric_->find_host(to);
  if (server == nullptr)
    return detail::fail_later<std::string>(
        std::make_exception_ptr(
            detail::os_error(EHOSTUNREACH, "fetch from " + to + ": unknown host")),
        site);
  return detail::start_fetch(client, *server, std::move(request), options.timeout, stop, site);
}

void SimulatedNetwork::set_link(const std::string& a, const std::string& b, const LinkOptions& link,
                                Direction direction) {
  change_paths(*fabric_, a, b, direction,
               [options = detail::checked_link(link)](detail::Fabric::Path& path) {
                 path.options = options;
               });
}

void SimulatedNetwork::partition(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*fabric_, a, b, direction,
               [](detail::Fabric::Path& path) { path.partitioned = true; });
}

void SimulatedNetwork::heal(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*fabric_, a, b, direction,
               [](detail::Fabric::Path& path) { path.partitioned = false; });
}

void SimulatedNetwork::hold(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*fabric_, a, b, direction, [](detail::Fabric::Path& path) { path.holding = true; });
}

void SimulatedNetwork::release(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*fabric_, a, b, direction,
               [this](detail::Fabric::Path& path) { fabric_->release(path); });
}

void SimulatedNetwork::reset(const std::string& a, const std::string& b) {
  const detail::Host& first = fabric_->host(a);
  const detail::Host& second = fabric_->host(b);
  fabric_->connections.for_each([&](detail::Connection& connection) {
    if (connection.joins(first, second)) connection.break_off(ECONNRESET);
  });
}

}  // namespace tickloop
