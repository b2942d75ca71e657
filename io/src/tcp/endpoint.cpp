#include "tcp/endpoint.hpp"

#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace tickloop::detail {

namespace {

// A resolver that cannot open its files or sockets says that the name is unknown.
Lookup explain(int failure, int error) {
  if (failure == EAI_MEMORY) error = ENOMEM;
  if (error == EMFILE || error == ENFILE || error == ENOMEM ||
      (failure == EAI_SYSTEM && error != 0))
    return {{}, error, "cannot look up the name"};
  return {{}, EHOSTUNREACH, gai_strerror(failure)};
}

}  // namespace

Address Endpoint::address() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&storage), size, host.data(), host.size(), nullptr,
              0, NI_NUMERICHOST);
  // The port is in the same place for both families.
  sockaddr_in head{};
  std::memcpy(&head, &storage, sizeof head);
  return {host.data(), ntohs(head.sin_port)};
}

Lookup look_up(const Address& address, bool numeric_only) {
  std::string host = address.host;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find('\0') != std::string::npos)
    return {{}, EHOSTUNREACH, "not a host's name"};

  const addrinfo hints{.ai_flags = AI_NUMERICSERV | (numeric_only ? AI_NUMERICHOST : 0),
                       .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  errno = 0;
  const int failure =
      getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (failure != 0) return explain(failure, errno);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);

  Lookup found;
  for (const addrinfo* each = list; each != nullptr; each = each->ai_next) {
    Endpoint& endpoint = found.endpoints.emplace_back();
    endpoint.size = each->ai_addrlen;
    std::memcpy(&endpoint.storage, each->ai_addr, each->ai_addrlen);
  }
  return found;
}

}  // namespace tickloop::detail
