// Shows the snapshots that a running program publishes.
#pragma once

#include <filesystem>

#include "lab/results/results.hpp"

namespace tickloop::lab {

/// The figures of the interval, but all the worst reports. A `now` of another monitor is left
/// whole.
SavedSnapshot interval_between(const SavedSnapshot& earlier, SavedSnapshot now);

/// Shows each new snapshot until Ctrl-C, or with `once` only the present one. Gives the exit
/// status.
int top_command(const std::filesystem::path& file, bool once);

}  // namespace tickloop::lab
