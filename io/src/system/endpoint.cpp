#include "system/endpoint.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <span>

namespace tickloop::detail {

namespace {

// Checks `error` too, since a resolver that cannot open its files or sockets reports an unknown
// name.
Lookup explain(int failure, int error) {
  if (failure == EAI_MEMORY) error = ENOMEM;
  if (error == EMFILE || error == ENFILE || error == ENOMEM ||
      (failure == EAI_SYSTEM && error != 0))
    return {{}, error, "cannot look up the name"};
  return {{}, EHOSTUNREACH, gai_strerror(failure)};
}

// `inet_ntop` and `getnameinfo` go through `sprintf`, which costs a third of a short connection's
// instructions.
std::string dotted(const std::uint8_t* four) {
  std::string text = std::to_string(four[0]);
  for (const std::uint8_t part : std::span(four + 1, 3)) (text += '.') += std::to_string(part);
  return text;
}

}  // namespace

Address Endpoint::address() const {
  if (storage.ss_family == AF_UNIX) {
    constexpr std::size_t start = offsetof(sockaddr_un, sun_path);
    const std::string_view path(reinterpret_cast<const char*>(&storage) + start,
                                std::max<std::size_t>(size, start) - start);
    if (path.starts_with('\0')) return {"@" + std::string(path.substr(1))};
    return {std::string(path.substr(0, path.find('\0')))};
  }
  sockaddr_in6 six{};
  std::memcpy(&six, &storage, sizeof six);
  // The port is in the same place for both families.
  const std::uint16_t port = ntohs(six.sin6_port);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(&storage);
  if (storage.ss_family == AF_INET) return {dotted(bytes + offsetof(sockaddr_in, sin_addr)), port};
  // An IPv4 peer of a socket for both families.
  if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return {dotted(&six.sin6_addr.s6_addr[12]), port};
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return {host.data(), port};
}

void Endpoint::set_port(std::uint16_t port) noexcept {
  const in_port_t bytes = htons(port);
  std::memcpy(reinterpret_cast<char*>(&storage) + offsetof(sockaddr_in, sin_port), &bytes,
              sizeof bytes);
}

Lookup look_up(const Address& address, bool numeric_only) {
  std::string host = address.host;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  // glibc takes "*" for the loopback address.
  if (host.empty() || host == "*" || host.find('\0') != std::string::npos)
    return {{}, EHOSTUNREACH, "not a host's name"};

  if (sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(address.port)};
      inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1) {
    Endpoint endpoint{.size = sizeof four};
    std::memcpy(&endpoint.storage, &four, sizeof four);
    return {{endpoint}};
  }

  const addrinfo hints{.ai_flags = AI_NUMERICSERV | (numeric_only ? AI_NUMERICHOST : 0),
                       .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  errno = 0;
  const int failure =
      getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (failure != 0) return explain(failure, errno);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> kept(list, freeaddrinfo);

  Lookup found;
  for (const addrinfo* each = list; each != nullptr; each = each->ai_next) {
    Endpoint& endpoint = found.endpoints.emplace_back();
    endpoint.size = each->ai_addrlen;
    std::memcpy(&endpoint.storage, each->ai_addr, each->ai_addrlen);
  }
  return found;
}

Lookup look_up_numeric(const Address& address) {
  return look_up({address.host == "localhost" ? "127.0.0.1" : address.host, address.port}, true);
}

Endpoint unix_endpoint(const std::string& path, const std::string& what) {
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.empty() || path.find('\0') != std::string::npos) throw os_error(EINVAL, what);
  if (path.size() >= sizeof name.sun_path)
    throw os_error(ENAMETOOLONG, what + ", which is over 107 bytes");
  path.copy(static_cast<char*>(name.sun_path), path.size());
  if (path[0] == '@') name.sun_path[0] = '\0';
  Endpoint endpoint{.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())};
  std::memcpy(&endpoint.storage, &name, sizeof name);
  return endpoint;
}

Endpoint local_endpoint(const Descriptor& socket) noexcept {
  Endpoint endpoint;
  getsockname(socket.get(), endpoint.get(), &endpoint.size);
  return endpoint;
}

Descriptor bound_socket(Address address, bool reuse_port, const std::string& what,
                        const std::function<Descriptor(int)>& open) {
  if (address.host == "*") address.host = open(AF_INET6).valid() ? "::" : "0.0.0.0";
  const Lookup found = look_up_numeric(address);
  if (found.error != 0) throw os_error(EADDRNOTAVAIL, what + ", which is not a numeric address");
  const Endpoint& endpoint = found.endpoints.front();
  Descriptor socket = open(endpoint.storage.ss_family);
  if (!socket.valid() || (reuse_port && !set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1)) ||
      (endpoint.storage.ss_family == AF_INET6 &&
       !set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(socket.get(), endpoint.get(), endpoint.size) != 0)
    throw os_error(errno, what);
  return socket;
}

}  // namespace tickloop::detail
