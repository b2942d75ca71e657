// Results as tables, for the terminal and for the report.
#pragma once

#include <string>
#include <vector>

#include "lab/results/verdicts.hpp"

namespace tickloop::lab {

/// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

/// Such a column is aligned to the right.
bool holds_figures(const Table& table, std::size_t column);

// These two have a row for each of `ranking`, and then one for the floor if there is one.

Table typical_table(const Ranking& ranking, const Results& results);
Table whole_run_table(const Ranking& ranking, const Results& results);

inline constexpr const char* typical_table_key =
    "Typical figures are those of the median window, which lasts 20 ms or more, so rare stalls are "
    "left out. The floor is a bare futex, woken 10,000 times a second: the least that this machine "
    "can do. Brackets hold 95% intervals.";
inline constexpr const char* whole_run_table_key =
    "The whole run's figures have every stall in them. They count from the planned send, but for "
    "raw, which counts from the real one. Gen is the generator's own lag, and - is too few "
    "samples.";

std::string starve_title(const StarveRun& run);
Table starve_table(const StarveRun& run);
std::string describe(const SavedSnapshot& snapshot);
Table snapshot_table(const SavedSnapshot& snapshot);
/// The ten that took most time.
Table site_table(const SavedSnapshot& snapshot);
std::string chains_text(const SavedSnapshot& snapshot);

}  // namespace tickloop::lab
