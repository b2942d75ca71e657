// The real network: TCP and UDP over IPv4 and IPv6, and Unix sockets. Loop thread only.
#pragma once

#include <memory>

#include "tickloop/io.hpp"
#include "tickloop/network.hpp"

namespace tickloop {

/// `listen` takes a numeric address or "localhost"; "*" is every interface of both families.
/// `connect` also takes a name, which is resolved on the pool, and tries its next address when one
/// has failed or has not answered for 250 ms. Streams have Nagle's algorithm off, and never raise
/// SIGPIPE. They may outlive this object.
class TcpNetwork final : public Network {
 public:
  /// Uses the loop of `io`, and its pool to resolve names.
  explicit TcpNetwork(Io& io) noexcept : io_(detail::core_of(io)) {}

 private:
  Listener open_listener(const Address& address, const ListenOptions& options, Site site) override;
  Promise<Stream> open_stream(const Address& address, const ConnectOptions& options,
                              const std::stop_token& stop, Site site) override;
  Listener open_unix_listener(const std::string& path, const ListenOptions& options,
                              Site site) override;
  Promise<Stream> open_unix_stream(const std::string& path, const std::stop_token& stop,
                                   Site site) override;
  DatagramSocket open_datagram_socket(const Address& address, const DatagramOptions& options,
                                      Site site) override;
  Stream adopt_stream(ReleasedStream released, Site site) override;
  Listener adopt_acceptor(int descriptor, Site site) override;
  Promise<std::vector<std::string>> look_up(const std::string& name, const std::stop_token& stop,
                                            Site site) override;

  std::shared_ptr<detail::IoCore> io_;
};

}  // namespace tickloop
