// UDP as far as a program can tell: datagrams that are lost, doubled and overtaken. Loop thread
// only.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "network/datagram_transport.hpp"
#include "simulated/network_model.hpp"

namespace tickloop::detail {

class SimulatedDatagrams final : public DatagramTransport {
 public:
  SimulatedDatagrams(SimulatedHost& own_host, std::uint16_t port, const DatagramOptions& settings,
                     Site site);
  ~SimulatedDatagrams() override;

  int receive(std::vector<Datagram>& datagrams) override;
  bool may_have_input() const noexcept override {
    return !waiting_.empty() || refused_ || !network_->running();
  }
  int send(std::string_view bytes, const Address* to) override;
  int connect(const Address& peer) override;
  int set_membership(const std::string& group, const std::string& interface, bool joins) override;

  bool hears(const Address& from) const noexcept { return !peer_ || peer_ == from; }
  bool is_in(const std::string& group) const { return groups_.contains(group); }
  void deliver(std::string bytes, const Address& from);
  /// `by` has nothing at its port.
  void refuse(const Address& by);

  SimulatedHost& host;
  const DatagramOptions options;

 private:
  void transmit(SimulatedHost& receiver, std::string_view bytes, const Address& to);

  std::shared_ptr<NetworkModel> network_;
  Site site_;
  std::optional<Address> peer_;
  std::set<std::string> groups_;
  std::deque<Datagram> waiting_;
  bool refused_ = false;
};

}  // namespace tickloop::detail
