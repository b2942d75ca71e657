// Simulates UDP as a program sees it: datagrams are lost, duplicated and reordered. Loop thread
// only.
#include <charconv>
#include <deque>
#include <set>

#include "simulated/network_model.hpp"

namespace tickloop::detail {
namespace {

bool is_group(std::string_view name) noexcept {
  if (name.find(':') != std::string_view::npos) return name.starts_with("ff");
  int first = 0;
  const char* end = std::from_chars(name.data(), name.data() + name.size(), first).ptr;
  return first >= 224 && first <= 239 && end != name.data() + name.size() && *end == '.';
}

}  // namespace

class SimulatedDatagrams final : public DatagramTransport {
 public:
  SimulatedDatagrams(SimulatedHost& own_host, std::uint16_t port, const DatagramOptions& settings,
                     Site site)
      : host(own_host), options(settings), network_(host.network.shared_from_this()), site_(site) {
    address = {host.name(), port};
    host.datagram_sockets.emplace(port, this);
  }

  ~SimulatedDatagrams() override {
    remove_entry(host.datagram_sockets, address.port, this);
    for (const std::string& group : groups_) remove_entry(network_->groups, group, this);
  }

  int receive(std::vector<Datagram>& datagrams) override {
    datagrams.clear();
    if (std::exchange(refused_, false)) return ECONNREFUSED;
    if (waiting_.empty()) return network_->running() ? EAGAIN : ENETDOWN;
    for (; !waiting_.empty() && datagrams.size() < batch; waiting_.pop_front())
      datagrams.push_back(std::move(waiting_.front()));
    return 0;
  }

  bool may_have_input() const noexcept override {
    return !waiting_.empty() || refused_ || !network_->running();
  }
  int send(std::string_view bytes, const Address* to) override {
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

  int connect(const Address& peer) override {
    if (!is_group(peer.host) && network_->find_host(peer.host) == nullptr) return EHOSTUNREACH;
    peer_ = peer;
    return 0;
  }

  int set_membership(const std::string& group, const std::string& /*interface*/,
                     bool joins) override {
    if (!is_group(group)) return EINVAL;
    if (joins) {
      if (!groups_.insert(group).second) return EADDRINUSE;
      network_->groups.emplace(group, this);
    } else {
      if (groups_.erase(group) == 0) return EADDRNOTAVAIL;
      remove_entry(network_->groups, group, this);
    }
    return 0;
  }

  bool hears(const Address& from) const noexcept { return !peer_ || peer_ == from; }
  void deliver(std::string bytes, const Address& from) {
    // About as many small datagrams as Linux's buffer holds.
    const std::size_t most_waiting =
        options.receive_buffer != 0 ? options.receive_buffer / 416 + 1 : 256;
    if (waiting_.size() == most_waiting) return;
    const bool truncated = bytes.size() > options.max_bytes;
    if (truncated) bytes.resize(options.max_bytes);
    waiting_.push_back({std::move(bytes), from, truncated});
    listener->on_ready_later();
  }

  SimulatedHost& host;
  const DatagramOptions options;

 private:
  void transmit(SimulatedHost& receiver, std::string_view bytes, const Address& to) {
    for (int copies = network_->random.chance(network_->link(host, receiver).duplication) ? 2 : 1;
         copies > 0; --copies) {
      network_->send(std::make_unique<Packet>(
          host, receiver, site_, std::string(bytes),
          [source = address, to](Packet& packet) { arrive(packet, source, to); }));
    }
  }

  static SimulatedDatagrams* socket_at(SimulatedHost& host, std::uint16_t port) noexcept {
    return static_cast<SimulatedDatagrams*>(pick(host.datagram_sockets, port, host.network.random));
  }

  static void arrive(Packet& packet, const Address& source, const Address& target) {
    if (is_group(target.host)) {
      for (auto [each, end] = packet.to.datagram_sockets.equal_range(target.port); each != end;
           ++each) {
        auto& socket = static_cast<SimulatedDatagrams&>(*each->second);
        if (socket.groups_.contains(target.host) && socket.hears(source))
          socket.deliver(packet.bytes, source);
      }
      return;
    }
    if (auto* socket = socket_at(packet.to, target.port);
        socket != nullptr && socket->hears(source))
      return socket->deliver(std::move(packet.bytes), source);
    // ICMP's "port unreachable".
    const auto refuse = [target, port = source.port](Packet& refusal) {
      SimulatedDatagrams* sender = socket_at(refusal.to, port);
      if (sender == nullptr || sender->peer_ != target) return;
      sender->refused_ = true;
      sender->listener->on_ready_later();
    };
    packet.to.network.send(
        std::make_unique<Packet>(packet.to, packet.from, packet.site, "", refuse));
  }

  std::shared_ptr<NetworkModel> network_;
  Site site_;
  std::optional<Address> peer_;
  std::set<std::string> groups_;
  std::deque<Datagram> waiting_;
  bool refused_ = false;
};

DatagramSocket SimulatedHost::open_datagram_socket(const Address& address,
                                                   const DatagramOptions& options, Site site) {
  network.check_usable();
  check_options(options);
  const std::string what = "bind a datagram socket to " + to_string(address);
  check_is_up(what);
  check_is_own(address, what);
  const std::uint16_t port = address.port != 0 ? address.port : free_port();
  const auto other = datagram_sockets.find(port);
  const auto may_share = [&](const DatagramOptions& others) {
    return (options.reuse_port && others.reuse_port) ||
           (options.reuse_address && others.reuse_address);
  };
  if (port == 0 || (other != datagram_sockets.end() &&
                    !may_share(static_cast<SimulatedDatagrams*>(other->second)->options)))
    throw os_error(EADDRINUSE, what);
  return Access::make<DatagramSocket>(
      std::make_unique<SimulatedDatagrams>(*this, port, options, site), site);
}

}  // namespace tickloop::detail
