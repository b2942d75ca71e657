// Remembers the local address that each peer of a UDP socket sent to, so that replies use it as
// their source. The kernel would choose by route, and a connected peer would ignore the reply.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <string>
#include <unordered_map>

#include "tickloop/transport.hpp"

namespace tickloop::detail {

class ReplySources {
 public:
  /// A control message that names a local address.
  struct Source {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> bytes{};
    std::size_t size = 0;

    bool operator==(const Source&) const = default;
  };

  /// An IPv4 datagram on a dual-stack socket carries the control messages of both families.
  static constexpr std::size_t received_size =
      CMSG_SPACE(sizeof(in6_pktinfo)) + CMSG_SPACE(sizeof(in_pktinfo));

  /// Returns the local address that a received datagram was sent to. For multicast or broadcast,
  /// that is the interface's address, or none.
  static Source asked_in(msghdr& message) noexcept {
    Source source;
    for (cmsghdr* each = CMSG_FIRSTHDR(&message); each != nullptr;
         each = CMSG_NXTHDR(&message, each)) {
      if (in_pktinfo four{}; each->cmsg_level == IPPROTO_IP && each->cmsg_type == IP_PKTINFO) {
        std::memcpy(&four, CMSG_DATA(each), sizeof four);
        return source_of(*each, in_pktinfo{.ipi_spec_dst = four.ipi_spec_dst});
      }
      if (in6_pktinfo six{}; each->cmsg_level == IPPROTO_IPV6 && each->cmsg_type == IPV6_PKTINFO) {
        std::memcpy(&six, CMSG_DATA(each), sizeof six);
        if (!IN6_IS_ADDR_LINKLOCAL(&six.ipi6_addr)) six.ipi6_ifindex = 0;
        if (!IN6_IS_ADDR_MULTICAST(&six.ipi6_addr)) source = source_of(*each, six);
      }
    }
    return source;
  }

  /// Remembers at least the latest 32,768 peers.
  void remember(const Address& peer, const Source& source) {
    constexpr std::size_t most = 32'768;
    if (recent_.size() == most) older_ = std::exchange(recent_, {});
    recent_[peer] = source;
  }

  Source find(const Address& peer) const {
    for (const Sources* sources : {&recent_, &older_}) {
      if (const auto found = sources->find(peer); found != sources->end()) return found->second;
    }
    return {};
  }

 private:
  struct Hash {
    std::size_t operator()(const Address& peer) const noexcept {
      return std::hash<std::string>()(peer.host) + peer.port;
    }
  };
  using Sources = std::unordered_map<Address, Source, Hash>;

  template <class Info>
  static Source source_of(const cmsghdr& header, const Info& info) noexcept {
    Source source{.size = CMSG_SPACE(sizeof info)};
    std::memcpy(source.bytes.data(), &header, sizeof header);
    std::memcpy(&source.bytes[CMSG_LEN(0)], &info, sizeof info);
    return source;
  }

  Sources recent_;
  Sources older_;
};

}  // namespace tickloop::detail
