// Runs the key-value client and server under faults that a seed fixes.
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <string_view>
#include <vector>

#include "kv.hpp"

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

constexpr const char* usage = R"(usage: example-kv [--naive] [--seed N | --search COUNT | --tcp]
  --seed N        one run under faults; prints its digest last
  --search COUNT  tries that many seeds, and names the first that fails
  --tcp           the same client and server on real TCP, over loopback
  --naive         a server that does not recognise a retry
)";

struct Options {
  std::uint64_t seed = 1;
  std::uint64_t search = 0;
  bool naive = false;
  bool tcp = false;
};

/// Counts to ten through the server, and throws if that goes wrong.
tl::Promise<void> count_to_ten(tl::Listener listener, tl::Network& clients_network,
                               Options options) {
  kv::Server server(options.naive);
  kv::Client client(clients_network, listener.address());
  server.serve(listener);
  for (long expected = 1; expected <= 10; ++expected) {
    const long value = co_await client.add("counter", 1);
    if (options.search == 0)
      std::printf("counter = %ld, after %d retries in all\n", value, client.retries());
    if (value != expected) {
      throw std::runtime_error("a retry was applied twice: the counter is " +
                               std::to_string(value) + ", not " + std::to_string(expected));
    }
  }
  listener.close();
}

tl::Promise<void> under_faults(tl::Loop& loop, Options options) {
  tl::Io io(loop);
  tl::SimulatedNetwork network(
      io, {.link = {.latency = tl::Latency::long_tailed(2ms, 5ms), .loss = 0.02}});
  tl::Network& client = network.add_host("client");
  tl::Network& server = network.add_host("server");

  const tl::TimerId mischief = loop.every(100ms, [&] {
    if (loop.random().chance(0.05)) network.partition("server", "client", tl::Direction::one_way);
    if (loop.random().chance(0.2)) network.heal("server", "client");
    if (loop.random().chance(0.05)) network.reset("server", "client");
  });
  co_await count_to_ten(server.listen("server", 7000), client, options).finally([&] {
    loop.clear(mischief);
  });
}

int run_one_seed(const Options& options) {
  tl::Loop loop({.clock = tl::Clock::simulated, .seed = options.seed});
  int status = 0;
  try {
    loop.run_until(under_faults(loop, options));
  } catch (const std::exception& error) {
    std::printf("failed: %s\n", error.what());
    status = 1;
  }
  std::printf("digest %016" PRIx64 "\n", loop.digest());
  return status;
}

int run_on_tcp(const Options& options) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork network(io);
  loop.run_until(count_to_ten(network.listen("127.0.0.1", 0), network, options));
  return 0;
}

int search(const Options& options) {
  try {
    tl::for_each_seed({.count = options.search},
                      [&](tl::Loop& loop) { return under_faults(loop, options); });
  } catch (const tl::SeedFailure& failure) {
    std::printf("%s\nor: example-kv%s --seed %" PRIu64 "\n", failure.what(),
                options.naive ? " --naive" : "", failure.seed);
    return 1;
  }
  std::printf("%" PRIu64 " seeds passed\n", options.search);
  return 0;
}

bool parse(const std::vector<std::string_view>& words, Options& options) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--naive" || *word == "--tcp") {
      (*word == "--tcp" ? options.tcp : options.naive) = true;
      continue;
    }
    std::uint64_t* number = *word == "--seed"     ? &options.seed
                            : *word == "--search" ? &options.search
                                                  : nullptr;
    ++word;
    if (number == nullptr || word == words.end()) return false;
    const auto [end, error] = std::from_chars(word->begin(), word->end(), *number);
    if (error != std::errc() || end != word->end()) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  if (!parse({argv + 1, argv + argc}, options)) {
    static_cast<void>(std::fputs(usage, stderr));
    return 2;
  }
  if (options.tcp) return run_on_tcp(options);
  return options.search != 0 ? search(options) : run_one_seed(options);
}
