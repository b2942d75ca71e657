// Real TCP, over IPv4 and IPv6. Loop thread only.
#pragma once

#include <memory>

#include "tickloop/io.hpp"
#include "tickloop/network.hpp"

namespace tickloop {

/// `listen` takes a numeric address or "localhost"; "0.0.0.0" and "::" are every interface.
/// `connect` also takes a name, which is resolved on the pool, and tries its next address when one
/// has failed or been silent for 250 ms. Streams have Nagle's algorithm off, and never raise
/// SIGPIPE. They may outlive this.
class TcpNetwork final : public Network {
 public:
  explicit TcpNetwork(Io& io) noexcept : io_(detail::core_of(io)) {}

 private:
  Listener open_listener(const Address& address, Site site) override;
  Promise<Stream> open_stream(const Address& address, const std::stop_token& stop,
                              Site site) override;

  std::shared_ptr<detail::IoCore> io_;
};

}  // namespace tickloop
