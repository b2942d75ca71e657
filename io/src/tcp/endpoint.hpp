// Socket addresses, to and from text. Any thread.
#pragma once

#include <sys/socket.h>

#include <vector>

#include "tickloop/network.hpp"

namespace tickloop::detail {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }
  Address address() const;
};

struct Lookup {
  std::vector<Endpoint> endpoints;
  /// Why there are none.
  int error = 0;
  const char* explanation = "";
};

/// Blocks unless `numeric_only`.
Lookup look_up(const Address& address, bool numeric_only);

}  // namespace tickloop::detail
