// The kernel's UDP sockets. Loop thread only.
#pragma once

#include <memory>

#include "network/datagram_transport.hpp"
#include "network/polled.hpp"
#include "system/endpoint.hpp"

namespace tickloop::detail {

class UdpSocket final : public Polled<DatagramTransport> {
 public:
  /// `room` is shared by the sockets of an `Io`, and made here if it is null.
  UdpSocket(Descriptor socket, std::size_t max_bytes, std::shared_ptr<void>& room, Site site);

  int receive(std::vector<Datagram>& datagrams) override;
  bool may_have_input() const noexcept override { return readable_ || refusal_ != 0; }
  int send(std::string_view bytes, const Address* to) override;
  int connect(const Address& peer) override;
  int set_membership(const std::string& group, const std::string& interface, bool joins) override;

 private:
  struct Room;

  /// Most traffic is with the peer of a moment ago, and to convert an address costs as much as to
  /// receive a datagram.
  struct KnownPeer {
    Endpoint endpoint{.size = 0};
    Address address;
  };

  std::size_t max_bytes_;
  std::shared_ptr<Room> room_;
  KnownPeer sender_;
  KnownPeer receiver_;
  /// What a send learned of an earlier datagram, for the next receive.
  int refusal_ = 0;
};

}  // namespace tickloop::detail
