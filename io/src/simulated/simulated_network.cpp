#include "tickloop/simulated_network.hpp"

#include "simulated/connection.hpp"
#include "simulated/network_model.hpp"

namespace tickloop {
namespace {

template <class F>
void change_paths(detail::NetworkModel& network, const std::string& a, const std::string& b,
                  Direction direction, const F& change) {
  const detail::SimulatedHost& first = network.host(a);
  const detail::SimulatedHost& second = network.host(b);
  change(network.path(first, second));
  if (direction == Direction::both) change(network.path(second, first));
}

}  // namespace

SimulatedNetwork::SimulatedNetwork(Io& io, const NetworkOptions& options)
    : network_(std::make_shared<detail::NetworkModel>(detail::core_of(io), options)) {}

SimulatedNetwork::~SimulatedNetwork() {
  if (network_->out_of_reach()) {
    detail::leak(network_);
  } else {
    network_->shut_down();
  }
}

Host& SimulatedNetwork::add_host(const std::string& name) { return network_->add_host(name); }

Host& SimulatedNetwork::host(const std::string& name) { return network_->host(name); }

void SimulatedNetwork::set_handler(const std::string& host,
                                   std::function<Promise<std::string>(std::string)> handler) {
  detail::SimulatedHost& server = network_->host(host);
  detail::HostOwner* run = detail::current_owner().host();
  server.handler = std::move(handler);
  server.handlers_run = run != nullptr ? run->shared_from_this() : nullptr;
}

void SimulatedNetwork::set_link(const std::string& a, const std::string& b, const LinkOptions& link,
                                Direction direction) {
  change_paths(*network_, a, b, direction,
               [options = detail::checked_link(link)](detail::NetworkModel::Path& path) {
                 path.options = options;
               });
}

void SimulatedNetwork::partition(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*network_, a, b, direction,
               [](detail::NetworkModel::Path& path) { path.partitioned = true; });
}

void SimulatedNetwork::heal(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*network_, a, b, direction,
               [](detail::NetworkModel::Path& path) { path.partitioned = false; });
}

void SimulatedNetwork::hold(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*network_, a, b, direction,
               [](detail::NetworkModel::Path& path) { path.holding = true; });
}

void SimulatedNetwork::release(const std::string& a, const std::string& b, Direction direction) {
  change_paths(*network_, a, b, direction,
               [this](detail::NetworkModel::Path& path) { network_->release(path); });
}

void SimulatedNetwork::reset(const std::string& a, const std::string& b) {
  const detail::SimulatedHost& first = network_->host(a);
  const detail::SimulatedHost& second = network_->host(b);
  first.connections.for_each([&](const detail::ConnectionEnd& end) {
    if (end.connection->joins(first, second)) end.connection->break_off(ECONNRESET);
  });
}

}  // namespace tickloop
