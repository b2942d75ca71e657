// A server for redis-cli and redis-benchmark, on loopback, until SIGTERM or Ctrl-C.
// Usage: example-resp PORT [--loops N] [--log FILE]
//
// Each loop has a thread, a listener on the one port, and a share of the keys.
#include <fcntl.h>
#include <sys/file.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <future>
#include <list>
#include <thread>

#include "server.hpp"

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;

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

/// A further loop, which does what the first asks of it until this is destroyed.
class OtherLoop {
 public:
  OtherLoop(const tl::WorkerPool& pool, const resp::Service& service)
      : thread_([this, &pool, &service] { run(pool, service); }),
        shard(started_.get_future().get()) {}
  ~OtherLoop() {
    shard.sender.post([this] { loop_->stop(); });
  }

 private:
  void run(const tl::WorkerPool& pool, const resp::Service& service) {
    tl::Loop loop;
    tl::Io io(loop, pool);
    tl::TcpNetwork network(io);
    resp::Server server(loop, network, service);
    loop_ = &loop;
    started_.set_value({&server, loop.sender()});
    loop.run();
    loop.shutdown({.deadline = 2s});
  }

  tl::Loop* loop_ = nullptr;
  std::promise<resp::Service::Shard> started_;
  std::jthread thread_;

 public:
  const resp::Service::Shard shard;
};

void run(std::uint16_t port, std::size_t loops, const std::string& log_path) {
  const tl::WorkerPool pool;
  tl::Loop loop;
  tl::Io io(loop, pool);
  tl::TcpNetwork network(io);
  resp::Log log(io.files(), log_path);
  resp::Service service{
      .log = log_path.empty() ? nullptr : &log,
      .epoch = std::chrono::system_clock::now().time_since_epoch() - loop.now().time_since_epoch(),
      .warn = warn};
  resp::Server server(loop, network, service);
  service.shards.push_back({&server, loop.weak_sender()});
  std::list<OtherLoop> others;
  while (service.shards.size() < loops)
    service.shards.push_back(others.emplace_back(pool, service).shard);

  std::optional<tl::Signals> signals(std::in_place, io, std::vector{SIGTERM, SIGINT});
  loop.run_until(tl::with_scope([&](tl::Scope& scope) {
    scope.spawn([&] { return server.run_all({"127.0.0.1", port}, announce); });
    return signals->next().then([&] {
      signals.reset();  // A second signal ends the process at once.
      scope.cancel();
    });
  }));
  loop.shutdown({.deadline = 2s});
  std::puts("Stopped");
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
    run(port, loops, log);
  } catch (const std::exception& error) {
    warn(error.what());
    return 1;
  }
}
