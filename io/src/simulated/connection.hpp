// Simulates TCP as a program sees it: bytes in order, loss as delay, a window, and resets. Loop
// thread only.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "network/acceptor.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {

/// Both ends of a connection. Side 0 is the client, and side 1 is the server.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct End : ConnectionEnd {
    SimulatedHost* host = nullptr;
    /// Null before this end is accepted and after it is closed.
    Transport* socket = nullptr;
    bool closed = false;
    int error = 0;

    // Sending.
    std::uint64_t segments_sent = 0;
    /// How many bytes may be unacknowledged.
    std::size_t window = 0;
    std::size_t unacknowledged = 0;
    std::size_t undelivered = 0;
    bool probing = false;
    bool has_ended = false;

    // Receiving. An empty segment is the end of the stream.
    std::uint64_t segments_received = 0;
    std::map<std::uint64_t, std::string> early;
    std::deque<char> unread;
    std::size_t read_since_update = 0;
    bool peer_ended = false;
  };

  Connection(SimulatedHost& client, const ConnectOptions& clients_options, SimulatedHost& server,
             const ListenOptions& servers_options, bool is_local, Site site);

  std::unique_ptr<Transport> open(std::size_t side, Address local, Address peer);
  bool joins(const SimulatedHost& a, const SimulatedHost& b) const noexcept;

  /// Breaks the ends on `host` without sending anything. `tell_of_crash` notifies their streams.
  void lose_ends_on(const SimulatedHost& host);
  void tell_of_crash(const SimulatedHost& host) noexcept;
  /// Breaks both ends now, and notifies their streams in I/O tasks.
  void break_off(int error);

 private:
  class Socket;

  Transfer receive(std::size_t side, std::span<char> room);
  Transfer send(std::size_t side, std::span<const std::string_view> pieces);
  int end(std::size_t side);
  void close(std::size_t side, bool abort) noexcept;
  /// Breaks one end, and notifies its stream.
  void fail(std::size_t side, int error);
  /// `waiter` is the side that times out if the packet never gets through.
  void transmit(std::size_t side, std::size_t waiter, std::string bytes,
                Packet::Arrival on_arrival);
  void send_segment(std::size_t side, std::string bytes);
  void take_segment(std::size_t side, std::uint64_t number, std::string bytes);
  /// TCP sends a reset once. A reset that `answers` a segment is retried, since the peer would
  /// retransmit that segment.
  void send_reset(std::size_t side, bool answers);
  /// Linux probes a window that stays closed, and so learns that the peer is gone.
  void probe_if_stuck(std::size_t side);
  void wake(std::size_t side) const;
  void wake_later(std::size_t side);

  std::shared_ptr<NetworkModel> network_;
  Site site_;
  bool is_local_;
  bool is_encrypted_ = false;
  std::array<End, 2> ends_;
};

/// The key of `SimulatedHost::acceptors`.
inline std::string listener_key(const Address& address) {
  return address.port != 0 ? std::to_string(address.port) : '/' + address.host;
}

class SimulatedAcceptor final : public Acceptor {
 public:
  SimulatedAcceptor(SimulatedHost& host, Address place, const ListenOptions& settings);
  ~SimulatedAcceptor() override;

  bool may_have_input() const noexcept override {
    return !waiting_.empty() || !network_->running();
  }
  int accept(std::unique_ptr<Transport>& accepted) override;

  /// As in Linux, the queue holds one more connection than the backlog.
  bool is_full() const noexcept { return std::cmp_greater(waiting_.size(), options.backlog); }
  void add(std::unique_ptr<Transport> socket);

  const ListenOptions options;

 private:
  std::shared_ptr<NetworkModel> network_;
  SimulatedHost& host_;
  std::deque<std::unique_ptr<Transport>> waiting_;
};

}  // namespace tickloop::detail
