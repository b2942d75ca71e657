// UDP, real or simulated. Loop thread only. Errors and stops are as for streams.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "tickloop/promise.hpp"
#include "tickloop/transport.hpp"

namespace tickloop {

namespace detail {
class DatagramCore;
class DatagramTransport;
}  // namespace detail

struct Datagram {
  std::string bytes{};
  Address from{};
  /// It was longer than `DatagramOptions::max_bytes`, and the rest is gone.
  bool truncated = false;
};

struct DatagramOptions {
  /// The longest that is received whole. The default is more than UDP can carry.
  std::size_t max_bytes = 65'536;
  /// Lets several sockets have the port. They share its datagrams, and each gets those of its
  /// groups.
  bool reuse_port = false;
  bool broadcast = false;
  /// SO_REUSEADDR: shares the port with other programs that ask for it, as multicast ones do.
  bool reuse_address = false;
  /// The system's buffers, in bytes, or 0 for its default.
  std::size_t receive_buffer = 0;
  std::size_t send_buffer = 0;
};

/// Copies share it, and it is closed when the last goes. It keeps `run()` going while a receive or
/// a send waits. Addresses are numeric or "localhost", or on a simulated network a host's name.
class DatagramSocket {
 public:
  DatagramSocket() = default;
  DatagramSocket(std::unique_ptr<detail::DatagramTransport> transport, Site site);

  /// Fulfils when the system has taken the datagram, which says nothing of its arrival. Rejects
  /// with `message_size` for one that is too long, and `no_buffer_space` if 4 MiB, or 262,144
  /// datagrams, already wait.
  template <std::convertible_to<Address> To = Address>
  detail::PromiseFrom<void, To> send_to(std::string bytes, To&& to,
                                        const std::stop_token& stop = {},
                                        Site site = Site::current()) const {
    return send_to_address(std::move(bytes), to, stop, site);
  }
  /// To the address of `connect`.
  Promise<void> send(std::string bytes, const std::stop_token& stop = {},
                     Site site = Site::current()) const;

  /// One that is cancelled, is dropped or loses a choice takes nothing. The socket takes up to 32
  /// from the system at once, and gives those without a task in between.
  [[nodiscard]] Promise<Datagram> receive(const std::stop_token& stop = {},
                                          Site site = Site::current()) const;

  /// Gives from 1 to 32. Pass the last result in again, and its memory is reused.
  [[nodiscard]] Promise<std::vector<Datagram>> receive_batch(std::vector<Datagram> spare = {},
                                                             const std::stop_token& stop = {},
                                                             Site site = Site::current()) const;

  // These throw `std::system_error`.

  /// From now on only that peer's datagrams arrive, behind any that have come already. If it has
  /// nothing at that port, a receive rejects once with `connection_refused`, and the socket goes
  /// on.
  void connect(const std::string& host, std::uint16_t port) const;
  /// `interface` is a name such as "eth0", or empty for the system's choice. What is sent to a
  /// group then leaves by that interface too.
  void join_group(const std::string& group, const std::string& interface = {}) const;
  void leave_group(const std::string& group, const std::string& interface = {}) const;

  /// Cancels the receives, and the sends that the system has not taken.
  void close() const;
  /// With the port that was picked, if 0 was asked for.
  [[nodiscard]] const Address& local() const;

 private:
  [[nodiscard]] detail::DatagramCore& core() const;
  Promise<void> send_to_address(std::string bytes, const Address& to, const std::stop_token& stop,
                                Site site) const;

  std::shared_ptr<detail::DatagramCore> core_;
};

}  // namespace tickloop
