#include "support/fixtures.hpp"

namespace {

tl::Duration round_trip(tl::Clock clock, std::uint64_t seed) {
  tl::Loop loop({.clock = clock});
  tl::Io io(loop);
  tl::SimulatedNetwork network(io, {.seed = seed});
  network.serve("echo", [](std::string request) { return request; });
  const tl::TimePoint start = loop.now();
  EXPECT_EQ(loop.run_until(network.fetch("echo", "hello").finally([&] {
    EXPECT_EQ(loop.current_source(), tl::Source::io);
  })),
            "hello");
  return loop.now() - start;
}

TEST(SimulatedNetwork, TheSeedFixesTheLatency) {
  EXPECT_EQ(round_trip(tl::Clock::simulated, 1), round_trip(tl::Clock::simulated, 1));
  EXPECT_NE(round_trip(tl::Clock::simulated, 1), round_trip(tl::Clock::simulated, 2));
  EXPECT_GE(round_trip(tl::Clock::steady, 1), round_trip(tl::Clock::simulated, 1));
}

}  // namespace
