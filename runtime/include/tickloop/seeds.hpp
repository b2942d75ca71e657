// Runs a test under many seeds, on the simulated clock.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "tickloop/loop.hpp"

namespace tickloop {

struct SeedOptions {
  std::uint64_t first = 1;
  std::uint64_t count = 1000;
  /// The options of each loop. Its clock and seed are overridden.
  LoopOptions loop{};
  /// How many seeds run at once, or 0 for one on each core. `body` must then be safe on any thread.
  /// The lowest seed that fails is still the one that is reported.
  std::size_t threads = 1;
  /// Runs each seed twice, and fails it at the first event in which the runs differ.
  bool check_replay = false;
  /// Runs a seed that has failed again without each of its scheduled faults, to find the faults
  /// that the failure needs.
  bool shrink = true;
  /// If set, the run that failed is written here for Perfetto, with a track for each host.
  std::filesystem::path trace{};
};

/// Its message names the seed, the failure, the faults that led to it, and the way to run that seed
/// alone.
class SeedFailure : public std::runtime_error {
 public:
  SeedFailure(std::uint64_t failed_seed, const std::string& failure,
              const std::string& faults = {});

  std::uint64_t seed;
};

namespace detail {
void run_seeds(const SeedOptions& options, const std::function<void(Loop&)>& body);
}

/// Calls `body` with a new loop for each seed. If it returns a promise, the loop runs until that
/// settles, and otherwise until it is empty. An exception or a rejection ends the search with a
/// `SeedFailure`. If the environment variable TICKLOOP_SEED is set, only that seed is run, and with
/// TICKLOOP_FAULTS, such as "2,5" or "none", only the listed faults are injected.
///
/// The calling thread must have no loop.
template <class F>
void for_each_seed(const SeedOptions& options, const F& body, Site site = Site::current()) {
  detail::run_seeds(options, [&](Loop& loop) {
    if constexpr (detail::IsPromise<std::invoke_result_t<const F&, Loop&>>) {
      loop.run_until(body(loop), site);
    } else {
      body(loop);
      loop.run(site);
    }
  });
}

}  // namespace tickloop
