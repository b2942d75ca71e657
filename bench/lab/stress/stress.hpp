// Measures subjects at given rates, or finds the highest rate that each can take.
#pragma once

#include <vector>

#include "lab/stress/rig.hpp"

namespace tickloop::lab {

/// Runs each for its duration, by turns, with the floor in between.
std::vector<StressRun> run_stress(Rig& rig, const std::vector<StressOptions>& configurations);

/// Searches, from the rate of each, for the highest whose p99 is within `limit` with nothing
/// rejected. Adds the runs and the answers to `results`.
void run_sweep(Rig& rig, const std::vector<StressOptions>& subjects, tl::Duration limit,
               Results& results);

}  // namespace tickloop::lab
