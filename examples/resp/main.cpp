// A server for redis-cli and redis-benchmark, on loopback, until SIGTERM or Ctrl-C.
// Usage: example-resp PORT [--loops N] [--log FILE]
//
// Each loop has a thread, a listener on the one port, and a share of the keys.
#include <fcntl.h>
#include <sys/file.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "server.hpp"

namespace {

namespace tl = tickloop;

void warn(const std::string& message) {
  static_cast<void>(std::fprintf(stderr, "example-resp: %s\n", message.c_str()));
}

void announce(const tl::Address& address) {
  std::printf("Listening on %s\n", to_string(address).c_str());
  static_cast<void>(std::fflush(stdout));
}

/// Until the process ends. Two servers on one log would lose each other's writes.
void lock(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) throw std::runtime_error(path + " is in use by another server");
  throw std::system_error(errno, std::generic_category(), path);
}

/// What each loop has.
struct Part {
  Part(tl::CoreLoop& core, const resp::Service& service)
      : network(core.io), server(core.loop, network, service) {}

  tl::TcpNetwork network;
  resp::Server server;
};

tl::Promise<void> run(tl::CoreLoop& core, resp::Service& service, std::uint16_t port,
                      std::string log_path) {
  std::shared_ptr<resp::Log> log;
  if (core.index == 0 && !log_path.empty()) {
    log = std::make_shared<resp::Log>(core.io.files(), log_path);
    service.log = log.get();
  }
  co_await core.gather(log);
  const auto parts = co_await core.gather(std::make_shared<Part>(core, service));
  if (core.index != 0) co_return;  // The other loops do what the first asks of them.

  for (std::size_t index = 0; index < parts.size(); ++index)
    service.shards.push_back({&parts[index]->server, core.senders[index]});
  std::optional<tl::Signals> signals(std::in_place, core.io, std::vector{SIGTERM, SIGINT});
  const auto until_a_signal = tl::with_scope([&](tl::Scope& scope) {
    scope.spawn([&] { return parts[0]->server.run_all({"127.0.0.1", port}, announce); });
    return signals->next().then([&] {
      signals.reset();  // A second signal ends the process at once.
      scope.cancel();
    });
  });
  co_await until_a_signal;
  core.stop();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::uint16_t port = 0;
    std::size_t loops = 1;
    std::string log;
    CLI::App app("A server that speaks some of Redis's protocol, on loopback.");
    app.add_option("PORT", port, "0 picks a free one")->required();
    app.add_option("--loops", loops, "Threads, each with a share of the keys")
        ->check(CLI::Range(1, 256));
    app.add_option("--log", log,
                   "Answers a write only once it is in this file, and reads that at the start");
    CLI11_PARSE(app, argc, argv);
    if (!log.empty()) lock(log);
    resp::Service service{.epoch = std::chrono::system_clock::now().time_since_epoch() -
                                   std::chrono::steady_clock::now().time_since_epoch(),
                          .warn = warn};
    tl::run_on_cores(loops, [&](tl::CoreLoop& core) { return run(core, service, port, log); });
    std::puts("Stopped");
  } catch (const std::exception& error) {
    warn(error.what());
    return 1;
  }
}
