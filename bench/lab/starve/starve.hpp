// Runs a scenario three ways, while probes measure how late everything else is.
#pragma once

#include <filesystem>
#include <string>

#include "lab/results/results.hpp"
#include "lab/starve/scenarios.hpp"

namespace tickloop::lab {

/// `intensity` is how long the starving work lasts. If `trace` is not empty, the starved run's is
/// written there.
StarveRun run_scenario(const Scenario& scenario, const std::string& profile, tl::Duration intensity,
                       std::string* trace);

}  // namespace tickloop::lab
