// What a network provides for a `DatagramSocket`. Loop thread only.
#pragma once

#include <string_view>
#include <vector>

#include "tickloop/datagram.hpp"

namespace tickloop::detail {

/// Each call returns an error number, or 0. After EAGAIN, the listener is notified when a retry may
/// succeed.
class DatagramTransport : public Notifier {
 public:
  static constexpr std::size_t batch = 32;

  virtual ~DatagramTransport() = default;

  /// Replaces `datagrams` with up to `batch` new ones, reusing their memory if possible.
  virtual int receive(std::vector<Datagram>& datagrams) = 0;
  virtual bool may_have_input() const noexcept = 0;
  /// `to` is null for the connected peer.
  virtual int send(std::string_view bytes, const Address* to) = 0;
  virtual int connect(const Address& peer) = 0;
  virtual int set_membership(const std::string& group, const std::string& interface,
                             bool joins) = 0;
  /// Sets the source location that its I/O tasks are attributed to.
  virtual void set_site(Site /*site*/) noexcept {}

  Address address;
};

/// Throws `std::invalid_argument` for a bad setting.
void check_options(const DatagramOptions& options);

}  // namespace tickloop::detail
