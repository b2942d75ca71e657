// Runs a test under many seeds, on the simulated clock.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "tickloop/loop.hpp"

namespace tickloop {

struct SeedOptions {
  std::uint64_t first = 1;
  std::uint64_t count = 1000;
  /// For each loop, but for its clock and seed.
  LoopOptions loop;
};

/// Its message names the seed, the failure, and the way to run that seed alone.
class SeedFailure : public std::runtime_error {
 public:
  SeedFailure(std::uint64_t failed_seed, const std::string& failure);

  std::uint64_t seed;
};

namespace detail {
void run_seeds(const SeedOptions& options, const std::function<void(Loop&)>& body);
}

/// Calls `body` with a new loop for each seed. If it returns a promise, the loop runs until that
/// settles, and otherwise until it is empty. An exception or a rejection ends the search with a
/// `SeedFailure`. If the environment variable TICKLOOP_SEED is set, only that seed is run.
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
