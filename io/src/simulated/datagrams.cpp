#include "simulated/datagrams.hpp"

#include <charconv>

namespace tickloop::detail {
namespace {

bool is_group(std::string_view name) noexcept {
  if (name.find(':') != std::string_view::npos) return name.starts_with("ff");
  int first = 0;
  const char* end = std::from_chars(name.data(), name.data() + name.size(), first).ptr;
  return first >= 224 && first <= 239 && end != name.data() + name.size() && *end == '.';
}

/// ICMP's "port unreachable".
class Refusal final : public Packet {
 public:
  Refusal(SimulatedHost& sender, SimulatedHost& receiver, Site origin, Address by,
          std::uint16_t port)
      : Packet(sender, receiver, origin), by_(std::move(by)), port_(port) {}

  void arrive() override {
    if (SimulatedDatagrams* socket = pick(to.datagram_sockets, port_, to.network.random))
      socket->refuse(by_);
  }

 private:
  Address by_;
  std::uint16_t port_;
};

class DatagramPacket final : public Packet {
 public:
  DatagramPacket(SimulatedHost& sender, SimulatedHost& receiver, Site origin, Address source,
                 Address target)
      : Packet(sender, receiver, origin), source_(std::move(source)), target_(std::move(target)) {}

  void arrive() override {
    if (is_group(target_.host)) {
      for (auto [each, end] = to.datagram_sockets.equal_range(target_.port); each != end; ++each) {
        if (each->second->is_in(target_.host) && each->second->hears(source_))
          each->second->deliver(bytes, source_);
      }
    } else if (SimulatedDatagrams* socket =
                   pick(to.datagram_sockets, target_.port, to.network.random);
               socket != nullptr && socket->hears(source_)) {
      socket->deliver(std::move(bytes), source_);
    } else {
      to.network.send(std::make_unique<Refusal>(to, from, site, target_, source_.port));
    }
  }

 private:
  Address source_;
  Address target_;
};

}  // namespace

DatagramSocket SimulatedHost::open_datagram_socket(const Address& address,
                                                   const DatagramOptions& options, Site site) {
  network.check_usable();
  check_options(options);
  const std::string what = "bind a datagram socket to " + to_string(address);
  check_is_up(what);
  check_is_own(address, what);
  const std::uint16_t port = address.port != 0 ? address.port : free_port();
  const auto other = datagram_sockets.find(port);
  if (port == 0 || (other != datagram_sockets.end() &&
                    !(options.reuse_port && other->second->options.reuse_port)))
    throw os_error(EADDRINUSE, what);
  return make_datagram_socket(std::make_unique<SimulatedDatagrams>(*this, port, options, site),
                              site);
}

SimulatedDatagrams::SimulatedDatagrams(SimulatedHost& own_host, std::uint16_t port,
                                       const DatagramOptions& settings, Site site)
    : host(own_host), options(settings), network_(host.network.shared_from_this()), site_(site) {
  address = {host.name(), port};
  host.datagram_sockets.emplace(port, this);
}

SimulatedDatagrams::~SimulatedDatagrams() {
  remove_entry(host.datagram_sockets, address.port, this);
  for (const std::string& group : groups_) remove_entry(network_->groups, group, this);
}

int SimulatedDatagrams::receive(std::vector<Datagram>& datagrams) {
  datagrams.clear();
  if (std::exchange(refused_, false)) return ECONNREFUSED;
  if (waiting_.empty()) return network_->running() ? EAGAIN : ENETDOWN;
  for (; !waiting_.empty() && datagrams.size() < batch; waiting_.pop_front())
    datagrams.push_back(std::move(waiting_.front()));
  return 0;
}

int SimulatedDatagrams::send(std::string_view bytes, const Address* to) {
  constexpr std::size_t longest = 65'507;
  if (to == nullptr && !peer_) return EDESTADDRREQ;
  if (bytes.size() > longest) return EMSGSIZE;
  if (!network_->running()) return ENETDOWN;
  const Address& target = to != nullptr ? *to : *peer_;
  if (is_group(target.host)) {
    std::set<std::uint32_t> reached;
    for (auto [each, end] = network_->groups.equal_range(target.host); each != end; ++each) {
      if (reached.insert(each->second->host.number).second)
        transmit(each->second->host, bytes, target);
    }
    return 0;
  }
  SimulatedHost* receiver = network_->find_host(target.host);
  if (receiver == nullptr) return EHOSTUNREACH;
  transmit(*receiver, bytes, target);
  return 0;
}

void SimulatedDatagrams::transmit(SimulatedHost& receiver, std::string_view bytes,
                                  const Address& to) {
  for (int copies = network_->random.chance(network_->link(host, receiver).duplication) ? 2 : 1;
       copies > 0; --copies) {
    auto packet = std::make_unique<DatagramPacket>(host, receiver, site_, address, to);
    packet->bytes = bytes;
    network_->send(std::move(packet));
  }
}

int SimulatedDatagrams::connect(const Address& peer) {
  if (!is_group(peer.host) && network_->find_host(peer.host) == nullptr) return EHOSTUNREACH;
  peer_ = peer;
  return 0;
}

int SimulatedDatagrams::set_membership(const std::string& group, const std::string& /*interface*/,
                                       bool joins) {
  if (!is_group(group)) return EINVAL;
  if (!joins)
    return groups_.erase(group) != 0 && remove_entry(network_->groups, group, this) ? 0
                                                                                    : EADDRNOTAVAIL;
  if (!groups_.insert(group).second) return EADDRINUSE;
  network_->groups.emplace(group, this);
  return 0;
}

void SimulatedDatagrams::deliver(std::string bytes, const Address& from) {
  // About what Linux's default buffer holds of small ones.
  constexpr std::size_t most_waiting = 256;
  if (waiting_.size() == most_waiting) return;
  const bool truncated = bytes.size() > options.max_bytes;
  if (truncated) bytes.resize(options.max_bytes);
  waiting_.push_back({std::move(bytes), from, truncated});
  owner->on_ready_later();
}

void SimulatedDatagrams::refuse(const Address& by) {
  if (peer_ != by) return;
  refused_ = true;
  owner->on_ready_later();
}

}  // namespace tickloop::detail
