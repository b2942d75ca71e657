// Socket addresses, to and from text. Any thread.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <vector>

#include "base/descriptor.hpp"
#include "tickloop/transport.hpp"

namespace tickloop::detail {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&storage); }
  Address address() const;
  void set_port(std::uint16_t port) noexcept;
};

struct Lookup {
  std::vector<Endpoint> endpoints;
  /// The error if there are no endpoints.
  int error = 0;
  const char* explanation = "";
};

/// Blocks unless `numeric_only`.
Lookup look_up(const Address& address, bool numeric_only);
/// Also accepts "localhost". Never blocks.
Lookup look_up_numeric(const Address& address);
/// Throws an error that names `what` if `path` is not valid for a Unix socket.
Endpoint unix_endpoint(const std::string& path, const std::string& what);

Endpoint local_endpoint(const Descriptor& socket) noexcept;
/// `open` creates a socket of the given family, with its options set. On failure, throws an error
/// that names `what`.
Descriptor bound_socket(Address address, bool reuse_port, const std::string& what,
                        const std::function<Descriptor(int)>& open);

inline bool set_option(const Descriptor& socket, int level, int name, int value) noexcept {
  return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

/// `options` are those of a listener, a connect or a datagram socket.
template <class Options>
void set_buffers(const Descriptor& socket, const Options& options) noexcept {
  for (const auto& [name, bytes] :
       {std::pair(SO_RCVBUF, options.receive_buffer), std::pair(SO_SNDBUF, options.send_buffer)}) {
    if (bytes != 0 && socket.valid())
      set_option(socket, SOL_SOCKET, name, static_cast<int>(std::min<std::size_t>(bytes, INT_MAX)));
  }
}

}  // namespace tickloop::detail
