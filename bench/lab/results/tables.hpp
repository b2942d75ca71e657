// Results as tables, for the terminal and for the report.
#pragma once

#include <string>
#include <vector>

#include "lab/results/results.hpp"

namespace lab {

/// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

/// The groups that differ only in subject and rate.
struct Section {
  std::string title;
  std::vector<Group> groups;
};

std::vector<Section> stress_sections(const Results& results);
/// Each ends with a row for the floor, if there is one.
Table stress_table(const Section& section, const Results& results);
/// Only a heading for files from 0.1.
Table interval_table(const Section& section, const Results& results);
std::string describe(const Sweep& sweep);
std::string starve_title(const StarveRun& run);
Table starve_table(const StarveRun& run);
std::string describe(const SavedSnapshot& snapshot);
Table snapshot_table(const SavedSnapshot& snapshot);
/// The ten that took most time.
Table site_table(const SavedSnapshot& snapshot);
std::string chains_text(const SavedSnapshot& snapshot);
std::string to_text(const SavedSnapshot& snapshot);

/// Without control characters, by which a file's text could steer the terminal.
std::string printable(std::string text);
std::string to_text(const Table& table);
std::string to_text(const Results& results);

}  // namespace lab
