// Makes and destroys loops, each under posts, timers, reads, jobs, sockets and cancellation. Checks
// that nothing is lost, doubled or out of order, and that memory and descriptors stay flat.
// Usage: tickloop-soak POSTS SECONDS    (it ends when both have been reached)
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <tickloop/tickloop.hpp>
#include <vector>

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

/// Each of these works until its token is stopped.
using Worker = tl::Promise<void>(tl::Loop&, tl::Io&, std::stop_token);

tl::Promise<void> keep_timing(tl::Loop& loop, tl::Io&, std::stop_token stop) {
  while (true) {
    const tl::TimePoint due = loop.now() + loop.random().below(500) * 1us;
    const tl::TimerId doomed = loop.at(due, [] { require(false, "a cleared timer ran"); });
    require(loop.clear(doomed), "a timer was lost");
    co_await tl::sleep_until(due, stop);
    require(loop.now() >= due, "a timer ran early");
  }
}

tl::Promise<void> keep_reading(tl::Loop& loop, tl::Io& io, std::stop_token stop) {
  const tl::File program = co_await io.open("/proc/self/exe", stop);
  for (std::uint64_t count = 0;; ++count) {
    const std::string magic = co_await program.read_at(1, 3, {}, stop);
    require(magic == "ELF", "a read was wrong");
    const std::uint64_t next = co_await io.offload([count] { return count + 1; }, stop);
    require(next == count + 1, "a job's result was wrong");
    const auto read = [&io](const std::stop_token& inner) {
      return io.read_file("/proc/self/comm", inner);
    };
    co_await tl::with_timeout(read, loop.random().below(100) * 1us).catch_error([] {});
  }
}

tl::Promise<void> keep_talking(tl::Loop& loop, tl::Io& io, std::stop_token stop) {
  tl::TcpNetwork network(io);
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  while (true) {
    const tl::Stream near = co_await network.connect("127.0.0.1", listener.address().port, stop);
    const tl::Stream far = co_await listener.accept(stop);
    for (int count = 0; count < 20; ++count) {
      const std::string sent(1 + loop.random().below(3000), static_cast<char>(count));
      co_await near.write(sent, stop);
      std::string got;
      while (got.size() < sent.size()) got += co_await far.read(sent.size(), stop);
      require(got == sent, "a stream's bytes were wrong");
    }
    near.reset();  // Leaves no port in TIME_WAIT.
  }
}

/// Gives the number of posts that ran.
std::uint64_t run_one_loop(std::uint64_t seed, const tl::WorkerPool& shared_pool) {
  tl::Random random(seed);
  tl::Loop loop({.profile = static_cast<tl::Profile>(random.below(3)),
                 .wait = static_cast<tl::Wait>(random.below(3)),
                 .seed = seed,
                 .inbox_capacity = std::size_t{1} << (10 + random.below(9))});
  tl::Io io(loop, random.chance(0.5) ? shared_pool : tl::WorkerPool());
  std::optional<tl::Monitor> monitor;
  if (random.chance(0.1))
    monitor.emplace(loop, tl::MonitorOptions{.on_report = [](const tl::Report&) {}});
  tl::Scope scope;
  for (Worker* worker : {keep_timing, keep_reading, keep_talking})
    scope.spawn([&](const std::stop_token& stop) { return worker(loop, io, stop); });

  struct alignas(128) Stream {
    std::uint64_t ran = 0;
    alignas(128) std::uint64_t accepted = 0;
  };
  std::vector<Stream> streams(1 + random.below(4));
  std::vector<std::jthread> producers;
  const tl::detail::OnExit release_producers([&] { loop.close(); });
  for (Stream& stream : streams) {
    producers.emplace_back([&stream, sender = loop.sender()] {
      const auto next = [&] {
        return [&stream, number = stream.accepted] {
          require(stream.ran++ == number, "a post was out of order");
        };
      };
      while (sender.post(next()) != tl::PostResult::closed) ++stream.accepted;
    });
  }
  loop.run_for(random.below(100) * 1ms);

  // One loop in four is destroyed with all its work in flight.
  const bool drains = random.chance(0.75);
  if (drains) {
    scope.cancel();
    require(loop.shutdown({.deadline = 60s}).left.empty(), "something was left at shutdown");
  }
  loop.close();
  producers.clear();
  std::uint64_t ran = 0;
  for (const Stream& stream : streams) {
    require(!drains || stream.ran == stream.accepted, "a post was lost");
    ran += stream.ran;
  }
  return ran;
}

struct Footprint {
  long megabytes = 0;
  long descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});

  Footprint() {
    std::ifstream("/proc/self/statm") >> megabytes >> megabytes;
    megabytes = megabytes * sysconf(_SC_PAGESIZE) >> 20;
  }
};

void soak(std::uint64_t wanted_posts, std::chrono::seconds wanted_time) {
  const tl::WorkerPool pool;
  const auto start = std::chrono::steady_clock::now();
  const Footprint before;
  std::vector<long> megabytes;
  std::uint64_t posts = 0;
  while (posts < wanted_posts || std::chrono::steady_clock::now() - start < wanted_time) {
    posts += run_one_loop(megabytes.size(), pool);
    megabytes.push_back(Footprint().megabytes);
  }
  std::this_thread::sleep_for(200ms);  // A cancelled read may still have its file open.
  const Footprint after;
  const auto middle = megabytes.begin() + std::ssize(megabytes) / 2;
  const long first_half = *std::max_element(megabytes.begin(), middle + 1);
  const long second_half = *std::max_element(middle, megabytes.end());
  std::printf(
      "%lu posts on %zu loops; at most %ld MB in the first half and %ld MB in the second; %ld "
      "descriptors before and %ld after\n",
      posts, megabytes.size(), first_half, second_half, before.descriptors, after.descriptors);
  require(after.descriptors == before.descriptors, "descriptors leaked");
  // A short run is still warming up.
  require(megabytes.size() < 200 || second_half <= first_half * 5 / 4 + 32, "memory grew");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    require(argc == 3, "usage: tickloop-soak POSTS SECONDS");
    soak(std::max(std::stoul(argv[1]), 1UL), std::chrono::seconds(std::stol(argv[2])));
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
