// Messages through a simulated network on the simulated clock. A fetch is two of them.
#include <vector>

#include "micro/harness.hpp"

namespace bench {
namespace {

/// Every host keeps one fetch to a random host under way.
template <std::size_t Hosts>
void simulated_messages(State& state) {
  constexpr std::int64_t messages = 200'000;
  Tickloop subject({.clock = tl::Clock::simulated});
  tl::SimulatedNetwork network(subject.io);
  std::vector<std::string> names;
  while (names.size() < Hosts) {
    network.add_host(names.emplace_back("host" + std::to_string(names.size())));
    network.serve(names.back(), [](std::string request) { return request; });
  }
  std::int64_t sent = 0;
  std::int64_t received = 0;
  const auto chatter = [&](const std::string& name) -> tl::Promise<void> {
    while (sent < messages) {
      sent += 2;
      const std::string reply =
          co_await network.fetch(name, names[subject.loop.random().below(Hosts)], "ping");
      received += reply == "ping" ? 2 : 0;
    }
  };
  measure(state, messages, [&] {
    sent = received = 0;
    for (const std::string& name : names) chatter(name);
    subject.run();
    return received;
  });
}

const bool simulation_added = add("simulated_100_hosts/tickloop", simulated_messages<100>) &&
                              add("simulated_1000_hosts/tickloop", simulated_messages<1000>);

}  // namespace
}  // namespace bench
