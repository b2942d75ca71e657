// Answers HTTP GET from a directory, or by way of another server.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <tickloop/tickloop.hpp>
#include <tickloop/tls.hpp>
#include <vector>

namespace gateway {

namespace tl = tickloop;

struct Settings {
  std::filesystem::path root;
  /// The port on loopback that takes the requests for /proxy/, or 0.
  std::uint16_t upstream = 0;
  std::optional<tl::TlsContext> tls;
};

class Gateway {
 public:
  Gateway(tl::Io& io, Settings settings) : io_(io), settings_(std::move(settings)) {}

  /// Answers a client until it leaves. Rejects if its connection fails.
  tl::Promise<void> converse(tl::Stream client);

 private:
  tl::Promise<void> answer_from_disk(const tl::Stream& client, std::string target);
  tl::Promise<void> answer_from_upstream(const tl::Stream& client, std::string target);
  /// Returns the head of the reply, and sets `upstream` to the connection that has its body.
  tl::Promise<std::string> ask_upstream(std::string request, tl::Stream& upstream);

  tl::Io& io_;
  tl::TcpNetwork network_{io_};
  Settings settings_;
  std::vector<tl::Stream> idle_upstreams_;
};

}  // namespace gateway
