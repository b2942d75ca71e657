// Plants stalls in seeded mixes of healthy load, and counts how often a Monitor's diagnosis is
// right.
#pragma once

#include <cstdint>
#include <string>
#include <tickloop/monitor.hpp>
#include <vector>

#include "lab/starve/guilty_lines.hpp"

namespace tickloop::lab {

struct Diagnosis {
  std::vector<tickloop::Report> reports;
  /// The report of the longest delay has the planted cause and line, or a healthy run has none.
  bool right = false;
};

/// `Cause::unknown` plants nothing. It takes about a quarter of a second.
Diagnosis diagnose_planted(tickloop::Cause cause, std::uint64_t seed);
Diagnosis diagnose_planted(const GuiltyLine::Row& row, std::uint64_t seed);

/// Tries each cause `trials` times, and prints a table. Gives the exit status.
int accuracy_command(std::int64_t trials, std::uint64_t seed);

}  // namespace tickloop::lab
