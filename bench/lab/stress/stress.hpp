// Puts load on a queue, and finds how much it can take.
#pragma once

#include <tickloop/options.hpp>

#include "lab/results/results.hpp"

namespace lab {

/// The simulated clock is for sources on the loop's own thread.
StressRun run_stress(const StressOptions& options, tl::Clock clock = tl::Clock::steady);

/// Searches from the rate in `options` for the highest whose p99 is within `limit`, with nothing
/// rejected. Adds each run, and the answer, to `results`.
void run_sweep(StressOptions options, tl::Duration limit, Results& results);

}  // namespace lab
