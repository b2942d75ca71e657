// Makes and destroys loops, each under posts and every kind of operation, which are cancelled and
// destroyed at random. Checks that nothing is lost, doubled or out of order, and that memory and
// descriptors stay flat. Usage: tickloop-soak POSTS SECONDS    (it ends when both have been
// reached)
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <tickloop/tickloop.hpp>
#include <vector>

#include "workers.hpp"

namespace {

using namespace soak;

/// Starts `worker` again and again, and ends each run in one of three ways.
tl::Promise<void> keep_interrupting(Worker worker, World world, std::stop_token stop) {
  while (true) {
    tl::Scope run(stop);
    const auto start = [=](const std::stop_token& token) { return worker(world, token); };
    const tl::Duration life =
        world.loop.random().below(world.loop.random().chance(0.5) ? 500 : 30'000) * 1us;
    const std::uint64_t ending = world.loop.random().below(3);
    const auto start_with_limit = [=](const std::stop_token& token) {
      return tl::with_timeout(start, life, token).catch_error(ignore_timeout);
    };
    ending == 0 ? run.spawn(start_with_limit) : run.spawn(start);
    co_await tl::sleep_for(life + (ending == 0 ? 1ms : 0ms), stop);
    if (ending == 1) co_await run.close();
  }
}

/// Gives the number of posts that ran.
std::uint64_t run_one_loop(std::uint64_t seed, const tl::WorkerPool& shared_pool,
                           const std::filesystem::path& folder) {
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
  for (const Worker worker : workers())
    scope.spawn([&, worker](const std::stop_token& stop) {
      return keep_interrupting(worker, {loop, io, folder}, stop);
    });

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

void run_loops(std::uint64_t wanted_posts, std::chrono::seconds wanted_time) {
  std::string name = std::filesystem::temp_directory_path() / "tickloop-XXXXXX";
  const std::filesystem::path folder = mkdtemp(name.data());
  const tl::detail::OnExit remove([&] { remove_all(folder); });
  const tl::WorkerPool pool;
  const auto start = std::chrono::steady_clock::now();
  const Footprint before;
  std::vector<long> megabytes;
  std::uint64_t posts = 0;
  while (posts < wanted_posts || std::chrono::steady_clock::now() - start < wanted_time) {
    posts += run_one_loop(megabytes.size(), pool, folder);
    megabytes.push_back(Footprint().megabytes);
  }
  // The timer lane, the signals and the reaper of children each keep one. A cancelled read, or a
  // child, may still be ending.
  const long allowed = before.descriptors + 3;
  for (int tries = 0; tries < 1000 && Footprint().descriptors > allowed; ++tries)
    std::this_thread::sleep_for(10ms);
  const Footprint after;
  const auto middle = megabytes.begin() + std::ssize(megabytes) / 2;
  const long first_half = *std::max_element(megabytes.begin(), middle + 1);
  const long second_half = *std::max_element(middle, megabytes.end());
  std::printf(
      "%lu posts on %zu loops; at most %ld MB in the first half and %ld MB in the second; %ld "
      "descriptors before and %ld after\n",
      posts, megabytes.size(), first_half, second_half, before.descriptors, after.descriptors);
  require(after.descriptors <= allowed, "descriptors leaked");
  // A short run is still warming up.
  require(megabytes.size() < 200 || second_half <= first_half * 5 / 4 + 32, "memory grew");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    require(argc == 3, "usage: tickloop-soak POSTS SECONDS");
    run_loops(std::max(std::stoul(argv[1]), 1UL), std::chrono::seconds(std::stol(argv[2])));
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
