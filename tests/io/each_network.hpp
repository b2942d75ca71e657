// The fixture of the suites that run on every network.
#pragma once

#include "support/fixtures.hpp"

class EachNetwork : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      listener = network.listen(host, 0);
    } catch (const std::system_error& error) {
      if (GetParam() != "Ipv6") throw;
      GTEST_SKIP() << error.what();
    }
    std::tie(near, far) = new_ends();
  }

  std::tuple<tl::Stream, tl::Stream> new_ends() {
    listener.ref();
    auto ends = loop.run_until(tl::all(connect(), listener.accept()));
    listener.unref();
    return ends;
  }

  tl::Promise<tl::Stream> connect(const std::stop_token& stop = {}) {
    return network.connect(host, listener.address().port, stop);
  }

  /// Writes until that fails.
  std::error_code write_on(const tl::Stream& stream) {
    std::error_code error;
    for (int tries = 0; tries < 1000 && !error; ++tries)
      error = failure_of(loop, stream.write("x").then([] { return tl::sleep_for(2ms); })).code();
    return error;
  }

  const bool is_simulated = GetParam().starts_with("Simulated");
  tl::Loop loop{{.profile = GetParam().ends_with("Node") ? tl::Profile::node : tl::Profile::browser,
                 .clock = GetParam() == "Simulated" ? tl::Clock::simulated : tl::Clock::steady}};
  tl::Io io{loop};
  tl::TcpNetwork tcp{io};
  tl::SimulatedNetwork fake{io, {.link = {.latency = tl::Latency::uniform(0us, 100us)}}};
  const std::string host = is_simulated ? "host" : GetParam() == "Ipv6" ? "::1" : "127.0.0.1";
  tl::Network& network = is_simulated ? static_cast<tl::Network&>(fake.add_host("host")) : tcp;
  tl::Listener listener;
  tl::Stream near;
  tl::Stream far;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define FOR_EACH_NETWORK(Suite)                                                             \
  class Suite : public EachNetwork {};                                                      \
  INSTANTIATE_TEST_SUITE_P(                                                                 \
      , Suite,                                                                              \
      testing::Values("Simulated", "SimulatedInRealTime", "Ipv4", "Ipv4UnderNode", "Ipv6"), \
      [](const auto& each) { return each.param; })
// NOLINTEND(bugprone-macro-parentheses)
