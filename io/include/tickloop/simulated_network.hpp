// A network inside the process, whose latencies come from a seed. Loop thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tickloop/io.hpp"
#include "tickloop/random.hpp"

namespace tickloop {

struct NetworkOptions {
  std::uint64_t seed = 1;
  Duration min_latency = std::chrono::milliseconds(1);
  Duration max_latency = std::chrono::milliseconds(20);
};

class SimulatedNetwork {
 public:
  explicit SimulatedNetwork(Io& io, NetworkOptions options = {});

  /// `handler` turns each request to `host` into its reply.
  void serve(const std::string& host, std::function<std::string(std::string)> handler);

  /// The reply arrives through the loop's inbox, after a latency that the seed fixes.
  Promise<std::string> fetch(const std::string& host, std::string request,
                             Site site = Site::current());

 private:
  std::shared_ptr<detail::IoCore> io_;
  NetworkOptions options_;
  Random random_;
  std::map<std::string, std::function<std::string(std::string)>> handlers_;
};

}  // namespace tickloop
