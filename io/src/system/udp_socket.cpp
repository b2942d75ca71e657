// The kernel's UDP sockets. Loop thread only.
#include <net/if.h>
#include <netinet/in.h>
#include <algorithm>
#include <array>
#include <cstring>

#include "network/datagram_transport.hpp"
#include "network/polled.hpp"
#include "pool/io_core.hpp"
#include "system/endpoint.hpp"
#include "system/reply_sources.hpp"
#include "tickloop/tcp_network.hpp"

namespace tickloop {
namespace detail {
namespace {

/// The buffers for receiving a batch. Only the pages that datagrams have touched use memory.
struct Room {
  static constexpr std::size_t batch = DatagramTransport::batch;
  /// Not a power of two, or every datagram would begin in the same set of the cache.
  static constexpr std::size_t stride = 65'536 + 128;

  Room() noexcept {  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::size_t index = 0; index < batch; ++index) {
      parts[index].iov_base = &bytes[index * stride];
      headers[index].msg_hdr = {.msg_name = senders[index].get(),
                                .msg_iov = &parts[index],
                                .msg_iovlen = 1,
                                .msg_control = controls[index].data()};
    }
  }

  std::array<mmsghdr, batch> headers;
  std::array<iovec, batch> parts;
  std::array<Endpoint, batch> senders;
  alignas(cmsghdr) std::array<std::array<char, ReplySources::received_size>, batch> controls;
  std::array<char, batch * stride> bytes;
};

class UdpSocket final : public Polled<DatagramTransport> {
 public:
  /// `room` is shared by the sockets of an `Io`, and is created here if it is null.
  UdpSocket(Descriptor socket, std::size_t max_bytes, std::shared_ptr<void>& room, Site site)
      : Polled(std::move(socket), site), max_bytes_(std::min(max_bytes, Room::stride)) {
    address = local_endpoint(descriptor_).address();
    if (address.host == "::" || address.host == "0.0.0.0") {
      set_option(descriptor_, IPPROTO_IP, IP_PKTINFO, 1);
      set_option(descriptor_, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    }
    if (!room) room = std::make_shared<Room>();
    room_ = std::static_pointer_cast<Room>(room);
  }

  int receive(std::vector<Datagram>& datagrams) override {
    if (refusal_ != 0) {
      datagrams.clear();
      return std::exchange(refusal_, 0);
    }
    Room& room = *room_;
    datagrams.reserve(batch);
    for (std::size_t index = 0; index < batch; ++index) {
      room.parts[index].iov_len = max_bytes_;
      room.headers[index].msg_hdr.msg_namelen = sizeof(sockaddr_storage);
      room.headers[index].msg_hdr.msg_controllen = ReplySources::received_size;
    }
    const Transfer got = transfer(
        [&] { return recvmmsg(descriptor_.get(), room.headers.data(), batch, 0, nullptr); });
    // A short batch may have ended at an error or a bad checksum, so only EAGAIN means empty.
    if (got.error == EAGAIN) readable_ = false;
    datagrams.resize(got.bytes);
    for (std::size_t index = 0; index < got.bytes; ++index) {
      mmsghdr& header = room.headers[index];
      Endpoint& from = room.senders[index];
      from.size = header.msg_hdr.msg_namelen;
      if (from.size != sender_.endpoint.size ||
          std::memcmp(from.get(), sender_.endpoint.get(), from.size) != 0)
        sender_ = {from, from.address()};
      if (const auto asked = ReplySources::asked_in(header.msg_hdr); asked != sender_.source) {
        sources_.remember(sender_.address, sender_.source = asked);
        if (sender_.address == receiver_.address) receiver_.source = asked;
      }
      Datagram& datagram = datagrams[index];
      datagram.bytes.assign(&room.bytes[index * Room::stride], header.msg_len);
      if (datagram.from != sender_.address) datagram.from = sender_.address;
      datagram.truncated = (header.msg_hdr.msg_flags & MSG_TRUNC) != 0;
    }
    return got.error;
  }

  bool may_have_input() const noexcept override { return readable_ || refusal_ != 0; }

  int send(std::string_view bytes, const Address* to) override {
    if (to != nullptr && (receiver_.endpoint.size == 0 || *to != receiver_.address)) {
      const Lookup found = look_up_numeric(*to);
      if (found.error != 0) return found.error;
      receiver_ = {found.endpoints[0], *to, sources_.find(*to)};
    }
    iovec part = to_iovec(bytes);
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    if (to != nullptr)
      message = {receiver_.endpoint.get(),      receiver_.endpoint.size, &part, 1,
                 receiver_.source.bytes.data(), receiver_.source.size,   0};
    while (true) {
      const int error =
          transfer([&] { return sendmsg(descriptor_.get(), &message, MSG_NOSIGNAL); }).error;
      // Retry without the source address, which this machine may no longer have.
      if ((error == EINVAL || error == ENETUNREACH) &&
          std::exchange(message.msg_controllen, 0) != 0)
        continue;
      if (error != ECONNREFUSED) return error;
      refusal_ = error;
      if (listener != nullptr) listener->on_ready_later();
    }
  }

  int connect(const Address& peer) override {
    const Lookup found = look_up_numeric(peer);
    if (found.error != 0) return found.error;
    return ::connect(descriptor_.get(), found.endpoints[0].get(), found.endpoints[0].size) == 0
               ? 0
               : errno;
  }

  int set_membership(const std::string& group, const std::string& interface, bool joins) override {
    const Lookup found = look_up_numeric({group});
    if (found.error != 0) return EINVAL;
    const unsigned index = interface.empty() ? 0 : if_nametoindex(interface.c_str());
    if (index == 0 && !interface.empty()) return ENODEV;
    const group_req request{index, found.endpoints[0].storage};
    const bool is_ipv6 = request.gr_group.ss_family == AF_INET6;
    const int level = is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    if (setsockopt(descriptor_.get(), level, joins ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, &request,
                   sizeof request) != 0)
      return errno;
    if (!joins || index == 0) return 0;
    const ip_mreqn outgoing{.imr_ifindex = static_cast<int>(index)};
    const bool is_set =
        is_ipv6 ? set_option(descriptor_, level, IPV6_MULTICAST_IF, outgoing.imr_ifindex)
                : setsockopt(descriptor_.get(), level, IP_MULTICAST_IF, &outgoing,
                             sizeof outgoing) == 0;
    return is_set ? 0 : errno;
  }

 private:
  /// Caches the last peer. Most traffic is with that peer, and converting an address costs as much
  /// as receiving a datagram.
  struct KnownPeer {
    Endpoint endpoint{.size = 0};
    Address address;
    ReplySources::Source source;
  };

  std::size_t max_bytes_;
  std::shared_ptr<Room> room_;
  ReplySources sources_;
  KnownPeer sender_;
  KnownPeer receiver_;
  /// An ECONNREFUSED that a send got for an earlier datagram. The next receive reports it.
  int refusal_ = 0;
};

}  // namespace
}  // namespace detail

using detail::Descriptor;

DatagramSocket TcpNetwork::open_datagram_socket(const Address& address,
                                                const DatagramOptions& options, Site site) {
  io_->check_usable();
  detail::check_options(options);
  Descriptor bound = detail::bound_socket(
      address, options.reuse_port, "bind a datagram socket to " + to_string(address),
      [&](int family) {
        Descriptor made(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (!made.valid()) return made;
        set_option(made, SOL_SOCKET, SO_BROADCAST, options.broadcast ? 1 : 0);
        if (options.reuse_address) set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
        detail::set_buffers(made, options);
        // Otherwise it would get the datagrams of every group that any socket has joined.
        set_option(made, IPPROTO_IP, IP_MULTICAST_ALL, 0);
        if (family == AF_INET6) set_option(made, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
        return made;
      });
  return detail::Access::make<DatagramSocket>(
      std::make_unique<detail::UdpSocket>(std::move(bound), options.max_bytes, io_->datagram_room,
                                          site),
      site);
}

}  // namespace tickloop
