// A server for redis-cli and redis-benchmark, on loopback. Usage: example-resp PORT [--loops N]
//
// Each loop has a thread, a listener on the one port, and a share of the keys.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <latch>
#include <thread>

#include "server.hpp"

namespace {

namespace tl = tickloop;

class Cluster {
 public:
  Cluster(std::uint16_t port, std::ptrdiff_t loops)
      : port_(port), shards_(static_cast<std::size_t>(loops)), ready_(loops) {}

  /// On the calling thread. The first starts the others, once it knows the port.
  void run_loop(std::size_t number) {
    tl::Loop loop;
    tl::Io io(loop, pool_);
    tl::TcpNetwork network(io);
    resp::Server server(loop, shards_);
    const tl::Listener listener =
        network.listen("127.0.0.1", port_, {.reuse_port = shards_.size() > 1});
    shards_[number] = {&server, loop.sender()};
    std::vector<std::jthread> others;
    if (number == 0) {
      port_ = listener.address().port;
      while (others.size() + 1 < shards_.size())
        others.emplace_back([this, next = others.size() + 1] { run_loop(next); });
    }
    ready_.arrive_and_wait();
    if (number == 0) {
      std::printf("Listening on %s\n", to_string(listener.address()).c_str());
      static_cast<void>(std::fflush(stdout));
    }
    loop.run_until(server.serve(listener, {}));
  }

 private:
  std::uint16_t port_;
  tl::WorkerPool pool_;
  std::vector<resp::Server::Shard> shards_;
  std::latch ready_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    std::uint16_t port = 0;
    std::ptrdiff_t loops = 1;
    CLI::App app("A server that speaks some of Redis's protocol, on loopback.");
    app.add_option("PORT", port, "0 picks a free one")->required();
    app.add_option("--loops", loops, "Threads, each with a share of the keys")
        ->check(CLI::Range(1, 256));
    CLI11_PARSE(app, argc, argv);
    Cluster(port, loops).run_loop(0);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "example-resp: %s\n", error.what()));
    return 1;
  }
}
