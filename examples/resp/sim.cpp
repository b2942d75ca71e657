// Runs example-resp's own server, log included, under crashes, partitions and disk faults. No write
// that it acknowledged may be lost, and service must resume. Usage: example-resp-sim [--seeds N |
// --seed N] [--bug NAME] [--threads N] [--trace FILE]
#include <CLI/CLI.hpp>
#include <atomic>
#include <cinttypes>
#include <cstdio>

#include "server.hpp"

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;

constexpr std::uint16_t port = 6379;

class BuggyLog final : public resp::Log {
 public:
  BuggyLog(tl::FileSystem& files, std::string bug) : Log(files, "log"), bug_(std::move(bug)) {}

  tl::Promise<void> sync() override {
    if (bug_ != "ack-before-sync") return Log::sync();
    Log::sync().catch_error([] {});
    return skipped();
  }

 private:
  static tl::Promise<void> skipped() { return tl::Promise<void>::resolve(); }
  tl::Promise<void> cut_tail(std::uint64_t size) override {
    return bug_ == "trust-torn-tail" ? skipped() : Log::cut_tail(size);
  }
  tl::Promise<void> sync_name() override {
    return bug_ == "no-folder-sync" ? skipped() : Log::sync_name();
  }

  std::string bug_;
};

tl::Promise<void> run_server(tl::Loop& loop, tl::Host& host, std::string bug) {
  BuggyLog log(host.files(), std::move(bug));
  resp::Service service{.log = &log};
  resp::Server server(loop, host, service);
  service.shards.push_back({&server, loop.weak_sender()});
  const auto running = server.run_all({"*", port}, [](const tl::Address& /*address*/) {});
  // It ends only if its disk fails, and the machine is then rebooted.
  co_await tl::settled(running);
  co_await tl::sleep_for(100ms);
  host.restart();
}

/// Sends requests, and connects again after any failure.
class Client {
 public:
  explicit Client(tl::Network& network) : network_(network) {}

  /// Gives the reply up to `until`, or nothing if the server could not be reached in time.
  tl::Promise<std::optional<std::string>> ask(std::string request, std::string_view until) {
    const auto attempt = [&]() -> tl::Promise<std::string> {
      if (!stream_) stream_ = co_await network_.connect("server", port);
      stream_->send(request);
      co_return stream_->read_until(until, tl::unlimited);
    };
    tl::Settled<std::string> reply = co_await tl::settled(tl::with_timeout(attempt, 400ms));
    if (reply.value && !reply.value->empty()) co_return std::move(reply.value);
    if (stream_) std::exchange(stream_, std::nullopt)->reset();
    co_return std::nullopt;
  }

 private:
  tl::Network& network_;
  std::optional<tl::Stream> stream_;
};

using Writes = std::map<std::string, std::string>;

tl::Promise<void> keep_writing(tl::Loop& loop, tl::Host& host, Writes& acknowledged) {
  Client client(host);
  for (int number = 0;; ++number) {
    co_await tl::sleep_for(1ms * loop.random().below(200));
    const std::string key = host.name() + ":" + std::to_string(number);
    const std::string value = key + std::string(loop.random().below(1200), 'x');
    const auto asked = client.ask(resp::array_of({"SET", key, value}), "\r\n");
    const std::optional<std::string> reply = co_await asked;
    if (reply == resp::ok_reply) acknowledged[key] = value;
  }
}

tl::Promise<void> check(tl::Host& host, const Writes& acknowledged) {
  std::string requests;
  for (const auto& [key, value] : acknowledged) requests += resp::array_of({"GET", key});
  requests += "SET last word\r\n";
  Client client(host);
  std::optional<std::string> replies;
  for (int tries = 0; !replies; ++tries) {
    if (tries == 30) throw std::runtime_error("service did not resume");
    co_await tl::sleep_for(100ms);
    replies = co_await client.ask(requests, resp::ok_reply);
  }
  std::string_view rest = *replies;
  for (const auto& [key, value] : acknowledged) {
    const std::string expected = resp::string_reply(value);
    if (!rest.starts_with(expected))
      throw std::runtime_error("the acknowledged write of " + key + " was lost");
    rest.remove_prefix(expected.size());
  }
}

tl::Promise<void> scenario(tl::Loop& loop, const std::string& bug,
                           std::atomic<std::uint64_t>& writes) {
  Writes acknowledged;
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  tl::Host& server = network.add_host("server");
  const std::array clients{&network.add_host("a"), &network.add_host("b")};
  server.start([&](tl::Host& host) { return run_server(loop, host, bug); });
  for (tl::Host* client : clients)
    client->start([&](tl::Host& host) { return keep_writing(loop, host, acknowledged); });

  const tl::FaultOptions faults{
      .length = 4s, .longest = 700ms, .hosts = {"server"}, .crashes = 5, .disk_faults = 1};
  co_await tl::inject_faults(network, faults);
  for (tl::Host* client : clients) client->crash();
  server.restart();
  co_await check(network.add_host("checker"), acknowledged);
  writes += acknowledged.size();
}

int run(const tl::SeedOptions& options, const std::string& bug) {
  std::atomic<std::uint64_t> writes = 0;
  std::atomic<std::uint64_t> digest = 0;
  std::atomic<std::int64_t> simulated_ms = 0;
  const auto began = std::chrono::steady_clock::now();
  try {
    tl::for_each_seed(options, [&](tl::Loop& loop) {
      loop.run_until(scenario(loop, bug, writes));
      digest += loop.digest();
      simulated_ms += loop.now().time_since_epoch() / 1ms;
    });
  } catch (const tl::SeedFailure& failure) {
    std::printf("%s\nor: example-resp-sim%s%s --seed %" PRIu64 "\n", failure.what(),
                bug.empty() ? "" : " --bug ", bug.c_str(), failure.seed);
    return 1;
  }
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  std::printf(
      "%" PRIu64 " seeds passed, with %" PRIu64
      " acknowledged writes\n%.0f seeds and %.0f simulated seconds a second\ndigest %016" PRIx64
      "\n",
      options.count, writes.load(), static_cast<double>(options.count) / seconds,
      static_cast<double>(simulated_ms) / 1000 / seconds, digest.load());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    tl::SeedOptions options;
    std::string bug;
    CLI::App app("Runs example-resp's server under faults that a seed fixes.");
    CLI::Option* seeds = app.add_option("--seeds", options.count, "How many to try, from 1")
                             ->check(CLI::PositiveNumber);
    const CLI::Option* seed =
        app.add_option("--seed", options.first, "Runs only this one")->excludes(seeds);
    app.add_option("--bug", bug, "Plants a bug in the log")
        ->check(CLI::IsMember({"ack-before-sync", "no-folder-sync", "trust-torn-tail"}));
    app.add_option("--threads", options.threads, "0 is one for each core")
        ->check(CLI::Range(0, 1024));
    app.add_flag("--check-replay", options.check_replay, "Runs each seed twice");
    app.add_option("--trace", options.trace, "Where to write the run that fails");
    CLI11_PARSE(app, argc, argv);
    if (seed->count() != 0) options.count = 1;
    return run(options, bug);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "example-resp-sim: %s\n", error.what()));
    return 2;
  }
}
