// The hosts and links of a simulated network: it carries packets, late or not at all. Loop thread
// only.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "pool/io_core.hpp"
#include "tickloop/simulated_network.hpp"

namespace tickloop::detail {

class Connection;
class NetworkModel;
class SimulatedAcceptor;
class SimulatedDatagrams;

class Host final : public Network {
 public:
  Host(NetworkModel& network, std::string host_name, std::uint32_t host_number)
      : network(network), name(std::move(host_name)), number(host_number) {}

  /// Throws, about `what`, unless `address` is one of this host's.
  void check_is_own(const Address& address, const std::string& what) const;
  /// One that has no listener or datagram socket, or 0 if there is none.
  std::uint16_t free_port() noexcept;

  NetworkModel& network;
  const std::string name;
  const std::uint32_t number;
  std::function<Promise<std::string>(std::string)> handler;
  /// By port, or for a Unix socket, by path. Several may share a port.
  std::multimap<std::string, SimulatedAcceptor*> acceptors;
  std::multimap<std::uint16_t, SimulatedDatagrams*> datagram_sockets;

 private:
  Listener open_listener(const Address& address, const ListenOptions& options, Site site) override;
  Promise<Stream> open_stream(const Address& address, const ConnectOptions& options,
                              const std::stop_token& stop, Site site) override;
  Listener open_unix_listener(const std::string& path, const ListenOptions& options,
                              Site site) override;
  Promise<Stream> open_unix_stream(const std::string& path, const std::stop_token& stop,
                                   Site site) override;
  DatagramSocket open_datagram_socket(const Address& address, const DatagramOptions& options,
                                      Site site) override;
  Stream adopt_stream(ReleasedStream released, Site site) override;

  std::uint16_t ports_given_ = 0;
};

class Packet : public OnLoopHeap {
 public:
  Packet(Host& sender, Host& receiver, Site origin) noexcept
      : from(sender), to(receiver), site(origin) {}
  virtual ~Packet() = default;

  virtual void arrive() = 0;
  /// How long after it was last sent a lost packet is sent again, if it is.
  virtual std::optional<Duration> retry() { return std::nullopt; }

  Host& from;
  Host& to;
  Site site;
  std::string bytes;
  TimePoint sent_at;
  bool lost = false;
  /// Of a Unix socket, which no link's faults touch.
  bool is_local = false;
};

/// A fetch or a connect that is under way.
class Attempt : public Link {
 public:
  virtual void fail(int error) noexcept = 0;

 protected:
  ~Attempt() = default;
};

class NetworkModel final : public IoDependent, public std::enable_shared_from_this<NetworkModel> {
 public:
  struct Path {
    LinkOptions options;
    /// When the last packet has left, at this bandwidth.
    TimePoint busy_until;
    bool partitioned = false;
    bool holding = false;
    std::vector<std::unique_ptr<Packet>> held;
  };

  NetworkModel(std::shared_ptr<IoCore> io, const NetworkOptions& options);

  Host& add_host(const std::string& name);
  Host* find_host(const std::string& name) noexcept;
  /// Throws if there is none.
  Host& host(const std::string& name);
  Path& path(const Host& from, const Host& to);

  const LinkOptions& link(const Host& from, const Host& to) noexcept;

  /// Does nothing once the network, its `Io` or its loop is gone.
  void send(std::unique_ptr<Packet> packet);
  void release(Path& path);
  /// Breaks every connection, and drops every packet from now on.
  void shut_down() noexcept;
  void on_io_closed() noexcept override { shut_down(); }

  bool out_of_reach() const noexcept { return io_->out_of_reach("a SimulatedNetwork"); }
  bool running() const noexcept { return !down_; }
  void check_usable() const { io_->check_usable(); }
  std::size_t window() const noexcept { return options_.window; }

  Random random;
  List<Connection> connections;
  List<Attempt> attempts;
  /// The members of each multicast group, in the order that they joined.
  std::multimap<std::string, SimulatedDatagrams*> groups;

 private:
  Path* find_path(const Host& from, const Host& to) noexcept;
  void at(TimePoint time, std::unique_ptr<Packet> packet,
          void (NetworkModel::*step)(std::unique_ptr<Packet>));
  void land(std::unique_ptr<Packet> packet);

  std::shared_ptr<IoCore> io_;
  NetworkOptions options_;
  std::unordered_map<std::string, Host> hosts_;
  /// Only those that differ from the default or have a queue, so that many hosts cost nothing.
  std::unordered_map<std::uint64_t, Path> paths_;
  bool down_ = false;
};

/// One of those that have `key`, drawn by the seed, or null.
template <class Key, class T>
T* pick(const std::multimap<Key, T*>& all, const Key& key, Random& random) noexcept {
  const std::size_t count = all.count(key);
  if (count == 0) return nullptr;
  return std::next(all.lower_bound(key),
                   static_cast<std::ptrdiff_t>(count == 1 ? 0 : random.below(count)))
      ->second;
}

template <class Key, class T>
bool remove_entry(std::multimap<Key, T*>& all, const Key& key, const T* value) noexcept {
  for (auto [each, end] = all.equal_range(key); each != end; ++each) {
    if (each->second != value) continue;
    all.erase(each);
    return true;
  }
  return false;
}

/// Throws `std::invalid_argument` for a bad setting.
LinkOptions checked_link(const LinkOptions& link);

Promise<std::string> start_fetch(Host& from, Host& to, std::string request, Duration timeout,
                                 const std::stop_token& stop, Site site);

}  // namespace tickloop::detail
