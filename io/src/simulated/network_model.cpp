#include "simulated/network_model.hpp"

#include <cmath>
#include <stdexcept>

#include "simulated/connection.hpp"

namespace tickloop::detail {
namespace {

std::uint64_t key_of(const SimulatedHost& from, const SimulatedHost& to) noexcept {
  return std::uint64_t{from.number} << 32 | to.number;
}

}  // namespace

LinkOptions checked_link(const LinkOptions& link) {
  if (!(link.loss >= 0 && link.loss <= 1))
    throw std::invalid_argument("tickloop: a link's loss must be from 0 to 1");
  if (!(link.duplication >= 0 && link.duplication <= 1))
    throw std::invalid_argument("tickloop: a link's duplication must be from 0 to 1");
  if (!(link.bytes_per_second > 0))
    throw std::invalid_argument("tickloop: a link's bytes_per_second must be positive");
  return link;
}

Attempt::Attempt(NetworkModel& network, std::string what, PromiseState& result,
                 const std::stop_token& stop, Site origin)
    : PendingWait(origin), network_(network.shared_from_this()), what_(std::move(what)) {
  network.check_usable();
  network.attempts.push_back(*this);
  begin_wait(&result, Role::active, stop);
}

void Attempt::end(std::exception_ptr reason) noexcept {
  if (!is_pending()) return;
  if (reason) promise()->reject(std::move(reason));
  LinkFor<NetworkModel>::unlink();
  const Producer<PromiseState> last = end_wait();
  clear_timer(timer);
}

NetworkModel::NetworkModel(std::shared_ptr<IoCore> io, const NetworkOptions& options)
    : random(0), io_(std::move(io)), options_(options) {
  checked_link(options.link);
  if (options.window == 0)
    throw std::invalid_argument("tickloop: a network's window must be at least 1 byte");
  check_usable();
  random = Random(options.seed ? *options.seed : replay().scheduler_random.next());
  io_->dependents.push_back(*this);
}

SimulatedHost& NetworkModel::add_host(const std::string& name) {
  if (name.empty()) throw std::invalid_argument("tickloop: a host needs a name");
  const auto [place, is_new] =
      hosts_.try_emplace(name, *this, name, static_cast<std::uint32_t>(hosts_.size()));
  if (!is_new) throw std::invalid_argument("tickloop: there is already a host \"" + name + '"');
  return place->second;
}

SimulatedHost* NetworkModel::find_host(const std::string& name) noexcept {
  const auto found = hosts_.find(name);
  return found == hosts_.end() ? nullptr : &found->second;
}

std::vector<SimulatedHost*> NetworkModel::hosts() {
  std::vector<SimulatedHost*> all(hosts_.size());
  for (auto& [name, host] : hosts_) all[host.number] = &host;
  return all;
}

SimulatedHost& NetworkModel::host(const std::string& name) {
  io_->check_thread();
  SimulatedHost* found = find_host(name);
  if (found == nullptr)
    throw std::invalid_argument("tickloop: unknown host \"" + name + "\"; add_host makes one");
  return *found;
}

NetworkModel::Path& NetworkModel::path(const SimulatedHost& from, const SimulatedHost& to) {
  return paths_.try_emplace(key_of(from, to), Path{options_.link}).first->second;
}

NetworkModel::Path* NetworkModel::find_path(const SimulatedHost& from,
                                            const SimulatedHost& to) noexcept {
  const auto found = paths_.find(key_of(from, to));
  return found == paths_.end() ? nullptr : &found->second;
}

const LinkOptions& NetworkModel::link(const SimulatedHost& from, const SimulatedHost& to) noexcept {
  const Path* route = find_path(from, to);
  return route != nullptr ? route->options : options_.link;
}

void NetworkModel::send(std::unique_ptr<Packet> packet) {
  if (!running() || !packet->from.up() || packet->senders_run != packet->from.run) return;
  Path* route = std::isinf(options_.link.bytes_per_second) ? find_path(packet->from, packet->to)
                                                           : &path(packet->from, packet->to);
  static const LinkOptions within_a_host{.latency = Latency::fixed(10us)};
  if (packet->is_local) route = nullptr;
  const LinkOptions& link = packet->is_local   ? within_a_host
                            : route != nullptr ? route->options
                                               : options_.link;
  packet->sent_at = loop_time();
  if (!std::isinf(link.bytes_per_second)) {
    const std::chrono::duration<double> on_the_wire(static_cast<double>(packet->bytes.size()) /
                                                    link.bytes_per_second);
    packet->sent_at = route->busy_until =
        later(std::max(route->busy_until, packet->sent_at), Delay(on_the_wire).length());
  }
  packet->lost = random.chance(link.loss) || (route != nullptr && route->partitioned);
  const TimePoint arrival = later(packet->sent_at, link.latency.sample(random));
  at(arrival, std::move(packet), &NetworkModel::land);
}

void NetworkModel::at(TimePoint time, std::unique_ptr<Packet> packet,
                      void (NetworkModel::*step)(std::unique_ptr<Packet>)) {
  const Site site = packet->site;
  auto task = [self = shared_from_this(), packet = std::move(packet), step]() mutable {
    if (self->running()) (*self.*step)(std::move(packet));
  };
  io_->deliver_at(time, TaskInit(std::move(task)), site);
}

void NetworkModel::send_again(std::unique_ptr<Packet> packet) {
  Packet::Retry& retry = *packet->retry;
  if (packet->senders_run != packet->from.run || !retry.wanted()) return;
  const TimePoint time = later(packet->sent_at, retry.wait);
  retry.wait = std::min<Duration>(retry.wait * 2, 120s);  // Linux's limit.
  if (retry.tries_left-- > 0)
    return at(std::max(time, loop_time()), std::move(packet), &NetworkModel::send);
  run_as_io_at(time, TaskInit([keep = retry.keep_alive, call = retry.on_timeout] { call(); }),
               packet->site);
}

void NetworkModel::land(std::unique_ptr<Packet> packet) {
  // Drop a packet that was still queued for a slow link when its sender crashed.
  if (packet->senders_run != packet->from.run &&
      packet->sent_at > packet->from.crash_times[packet->senders_run])
    return;
  Path* route = packet->is_local ? nullptr : find_path(packet->from, packet->to);
  const bool is_unheard =
      !packet->to.up() || (packet->receivers_run != packet->to.run && !packet->retry);
  if (packet->lost || is_unheard || (route != nullptr && route->partitioned)) {
    if (packet->retry) send_again(std::move(packet));
  } else if (route != nullptr && route->holding) {
    route->held.push_back(std::move(packet));
  } else {
    Digest& digest = replay().digest;
    digest.add(key_of(packet->from, packet->to));
    packet->is_encrypted ? digest.add(packet->bytes.size()) : digest.add(packet->bytes);
    replay().record(packet->to.name(), [&] {
      return std::to_string(packet->bytes.size()) + " bytes from " + packet->from.name();
    });
    packet->on_arrival(*packet);
  }
}

void NetworkModel::release(Path& path) {
  path.holding = false;
  for (std::unique_ptr<Packet>& packet : std::exchange(path.held, {}))
    at(loop_time(), std::move(packet), &NetworkModel::land);
}

void NetworkModel::shut_down() noexcept {
  if (std::exchange(down_, true)) return;
  if (linked()) unlink();
  const std::shared_ptr<NetworkModel> keep = shared_from_this();
  for (SimulatedHost* each : hosts()) each->stop_program();
  while (!attempts.empty()) attempts.front().give_up(ENETDOWN);
  std::exchange(paths_, {}).clear();
  for (SimulatedHost* each : hosts())
    each->connections.for_each(
        [](const ConnectionEnd& end) { end.connection->break_off(ENETDOWN); });
  for (auto& [name, host] : hosts_) {
    host.handler = nullptr;
    for (const auto& [address, acceptor] : host.acceptors) acceptor->listener->on_ready_later();
    for (const auto& [port, socket] : host.datagram_sockets) socket->listener->on_ready_later();
  }
}

}  // namespace tickloop::detail
