// The hosts and links of a simulated network, which delays and drops packets. Loop thread only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "network/datagram_transport.hpp"
#include "pool/io_core.hpp"
#include "simulated/disk.hpp"
#include "simulated/program_run.hpp"
#include "tickloop/simulated_network.hpp"

namespace tickloop::detail {

class Connection;
class NetworkModel;
class SimulatedAcceptor;
class SimulatedDatagrams;

/// An entry in a host's list of connections.
struct ConnectionEnd : Link {
  ~ConnectionEnd() { try_unlink(); }
  Connection* connection = nullptr;
};

class SimulatedHost final : public Host {
 public:
  SimulatedHost(NetworkModel& network, std::string host_name, std::uint32_t host_number)
      : network(network), number(host_number), disk(*this), name_(std::move(host_name)) {}

  const std::string& name() const noexcept override { return name_; }
  FileSystem& files() noexcept override { return disk; }
  void set_disk(const DiskOptions& options) override { disk.set_options(options); }
  void set_job_time(const Latency& time) override { job_time_ = time; }
  HttpClient http_client() override;
  void crash() override;
  void restart() override;
  void pause() override;
  void resume() override;
  bool up() const noexcept override { return up_; }

  /// The current run of the host's program, or null.
  HostOwner* program_run() const noexcept { return program_run_.get(); }
  bool has_program() const noexcept { return program_ != nullptr; }
  /// Whether calls on this host must fail: it is down, or the caller's own host has crashed.
  bool is_unusable() const noexcept { return !up_ || is_muted(); }
  /// Throws if `is_unusable`. `what` names the operation in the error.
  void check_is_up(const std::string& what) const;
  /// Called when the network shuts down.
  void stop_program() noexcept;

  /// Throws unless `address` belongs to this host. `what` names the operation in the error.
  void check_is_own(const Address& address, const std::string& what) const;
  /// Returns a port that has no listener or datagram socket, or 0 if there is none.
  std::uint16_t free_port() noexcept;

  NetworkModel& network;
  const std::uint32_t number;
  /// How many times the host has crashed, which identifies its current run.
  std::uint32_t run = 0;
  std::vector<TimePoint> crash_times;
  Disk disk;
  std::function<Promise<std::string>(std::string)> handler;
  /// The program run that set `handler`, or null if the test set it directly.
  std::shared_ptr<HostOwner> handlers_run;
  /// Oldest first. A connection from the host to itself is listed once.
  List<ConnectionEnd> connections;
  /// By port, or for a Unix socket, by path. Several may share a port.
  std::multimap<std::string, SimulatedAcceptor*> acceptors;
  std::multimap<std::uint16_t, DatagramTransport*> datagram_sockets;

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
  Listener adopt_acceptor(int descriptor, Site site) override;
  Promise<std::vector<std::string>> look_up(const std::string& name, const std::stop_token& stop,
                                            Site site) override;

  void set_program(std::function<void()> program) override;
  void run_program();
  void end_program(const char* cause, const std::function<void()>& cut_power) noexcept;
  void record(const char* event) const noexcept;

  const std::string name_;
  std::uint16_t ports_given_ = 0;
  bool up_ = true;
  std::function<void()> program_;
  std::shared_ptr<ProgramRun> program_run_;
  std::optional<Latency> job_time_;
};

class Packet final : public OnLoopHeap {
 public:
  using Arrival = std::function<void(Packet&)>;

  /// Set for a packet that is retransmitted after each loss, at doubling intervals, as in TCP. Such
  /// a packet is addressed to the receiver's kernel, so it may arrive after the receiver restarts.
  struct Retry {
    Duration wait;
    int tries_left;
    /// Keeps alive what the packet's functions refer to.
    std::shared_ptr<void> keep_alive;
    /// Called after each loss. Returns false to stop retransmitting.
    std::function<bool()> wanted;
    std::function<void()> on_timeout;
  };

  Packet(SimulatedHost& sender, SimulatedHost& receiver, Site origin, std::string content,
         Arrival arrival) noexcept
      : from(sender),
        to(receiver),
        site(origin),
        bytes(std::move(content)),
        on_arrival(std::move(arrival)) {}

  SimulatedHost& from;
  SimulatedHost& to;
  const std::uint32_t senders_run = from.run;
  const std::uint32_t receivers_run = to.run;
  Site site;
  std::string bytes;
  Arrival on_arrival;
  std::optional<Retry> retry;
  bool is_encrypted = false;
  TimePoint sent_at;
  bool lost = false;
  /// True for a Unix socket's packet, which link faults do not affect.
  bool is_local = false;
};

/// A pending fetch or connect. Its packets share ownership of it, and may outlive the wait.
class Attempt : public PendingWait, public LinkFor<NetworkModel> {
 public:
  Attempt(NetworkModel& network, std::string what, PromiseState& result,
          const std::stop_token& stop, Site origin);
  ~Attempt() override { end(nullptr); }

  bool is_pending() const noexcept { return owner() != nullptr; }
  /// Ends the wait, and rejects the promise if `reason` is not null. Later calls do nothing.
  void end(std::exception_ptr reason) noexcept;
  void give_up(int error) noexcept {
    end(failure_of(error, [this] { return what_; }));
  }

  /// Cleared by `end`. The timer's task may hold the last reference to this object.
  TimerId timer;

 protected:
  const std::shared_ptr<NetworkModel> network_;

 private:
  std::string describe() const final { return what_; }
  void cancel() noexcept final { end(cancellation()); }

  std::string what_;
};

class NetworkModel final : public IoDependent, public std::enable_shared_from_this<NetworkModel> {
 public:
  struct Path {
    LinkOptions options;
    /// When the last queued packet will have been sent, at the link's bandwidth.
    TimePoint busy_until;
    bool partitioned = false;
    bool holding = false;
    std::vector<std::unique_ptr<Packet>> held;
  };

  NetworkModel(std::shared_ptr<IoCore> io, const NetworkOptions& options);

  SimulatedHost& add_host(const std::string& name);
  SimulatedHost* find_host(const std::string& name) noexcept;
  /// In the order that they were added.
  std::vector<SimulatedHost*> hosts();
  /// Throws if there is none.
  SimulatedHost& host(const std::string& name);
  Path& path(const SimulatedHost& from, const SimulatedHost& to);

  const LinkOptions& link(const SimulatedHost& from, const SimulatedHost& to) noexcept;

  /// Does nothing once the network, its `Io` or its loop is destroyed.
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
  List<Attempt, NetworkModel> attempts;
  /// The members of each multicast group, in the order that they joined.
  std::multimap<std::string, SimulatedDatagrams*> groups;

 private:
  Path* find_path(const SimulatedHost& from, const SimulatedHost& to) noexcept;
  void at(TimePoint time, std::unique_ptr<Packet> packet,
          void (NetworkModel::*step)(std::unique_ptr<Packet>));
  void send_again(std::unique_ptr<Packet> packet);
  void land(std::unique_ptr<Packet> packet);

  std::shared_ptr<IoCore> io_;
  NetworkOptions options_;
  std::unordered_map<std::string, SimulatedHost> hosts_;
  /// Only paths that differ from the default or have a queue, so that many hosts cost nothing.
  std::unordered_map<std::uint64_t, Path> paths_;
  bool down_ = false;
};

/// Returns a random value among those with `key`, or null if there is none.
template <class Key, class T>
T* pick(const std::multimap<Key, T*>& all, const Key& key, Random& random) noexcept {
  const std::size_t count = all.count(key);
  if (count == 0) return nullptr;
  return std::next(all.lower_bound(key),
                   static_cast<std::ptrdiff_t>(count == 1 ? 0 : random.below(count)))
      ->second;
}

template <class Key, class T, class Value>
void remove_entry(std::multimap<Key, T*>& all, const Key& key, const Value* value) noexcept {
  const auto [first, end] = all.equal_range(key);
  const auto found =
      std::find_if(first, end, [&](const auto& each) { return each.second == value; });
  if (found != end) all.erase(found);
}

/// Throws `std::invalid_argument` for a bad setting.
LinkOptions checked_link(const LinkOptions& link);

}  // namespace tickloop::detail
