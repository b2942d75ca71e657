// UDP, real or simulated. Loop thread only. Errors and cancellation work as for streams.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "tickloop/detail/pool/forward.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/transport.hpp"

namespace tickloop {

struct Datagram {
  std::string bytes{};
  Address from{};
  /// True if the datagram was longer than `DatagramOptions::max_bytes`. The rest was discarded.
  bool truncated = false;
};

struct DatagramOptions {
  /// The longest datagram that is received whole. The default is more than UDP can carry.
  std::size_t max_bytes = 65'536;
  /// Lets several sockets bind the same port. The kernel distributes unicast datagrams among them,
  /// and each socket gets the datagrams of the groups that it has joined.
  bool reuse_port = false;
  bool broadcast = false;
  /// SO_REUSEADDR: shares the port with other programs that ask for it, as multicast ones do.
  bool reuse_address = false;
  /// The sizes of the kernel's buffers, in bytes, or 0 for its default.
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

/// A UDP socket. Copies share one socket, which is closed when the last copy is destroyed. It keeps
/// the loop alive while a receive or a send is pending. Addresses are numeric or "localhost", or on
/// a simulated network a host's name.
class DatagramSocket {
 public:
  DatagramSocket() = default;

  /// Fulfils when the kernel has accepted the datagram, which may still be lost. Rejects with
  /// `message_size` for a datagram that is too long, and `no_buffer_space` if 4 MiB, or 262,144
  /// datagrams, are already queued.
  template <std::convertible_to<Address> To = Address>
  PromiseFrom<void, To> send_to(std::string bytes, To&& to, const std::stop_token& stop = {},
                                Site site = Site::current()) const {
    return send_to_address(std::move(bytes), to, stop, site);
  }
  /// Like `send_to`, to the address that was passed to `connect`.
  Promise<void> send(std::string bytes, const std::stop_token& stop = {},
                     Site site = Site::current()) const;

  /// Returns the next datagram. A receive that is cancelled, is dropped or loses a choice consumes
  /// nothing. The socket reads up to 32 datagrams from the kernel at once, and delivers them
  /// without a task in between.
  [[nodiscard]] Promise<Datagram> receive(const std::stop_token& stop = {},
                                          Site site = Site::current()) const;

  /// Returns from 1 to 32 datagrams. Pass the previous result as `spare` to reuse its memory.
  [[nodiscard]] Promise<std::vector<Datagram>> receive_batch(std::vector<Datagram> spare = {},
                                                             const std::stop_token& stop = {},
                                                             Site site = Site::current()) const;

  // These throw `std::system_error`.

  /// Sets the peer. From now on only that peer's datagrams arrive, after any that have already
  /// arrived. If nothing listens on that port, one receive rejects with `connection_refused`, and
  /// the socket stays usable.
  void connect(const std::string& host, std::uint16_t port) const;
  /// Joins a multicast group. `interface` is a name such as "eth0", or empty to let the kernel
  /// choose. Datagrams to a group are then sent on that interface too.
  void join_group(const std::string& group, const std::string& interface = {}) const;
  /// Leaves a multicast group. The outgoing interface stays as it is.
  void leave_group(const std::string& group, const std::string& interface = {}) const;

  /// Closes the socket. Cancels pending receives, and the sends that the kernel has not accepted.
  void close() const;
  /// Returns the bound address, with the actual port if port 0 was requested.
  [[nodiscard]] const Address& local() const;

 private:
  friend struct detail::Access;

  DatagramSocket(detail::Access /*key*/, std::unique_ptr<detail::DatagramTransport> transport,
                 Site site);
  [[nodiscard]] detail::DatagramCore& core() const;
  Promise<void> send_to_address(std::string bytes, const Address& to, const std::stop_token& stop,
                                Site site) const;

  std::shared_ptr<detail::DatagramCore> core_;
};

}  // namespace tickloop
