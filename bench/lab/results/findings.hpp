// What results say, and how far they can be trusted, in sentences.
#pragma once

#include <string>
#include <vector>

#include "lab/results/tables.hpp"

namespace lab {

/// The few that open a report.
std::vector<std::string> findings(const Results& results);

/// What a reader must know before trusting the tables of `section`.
std::vector<std::string> stress_notes(const Section& section, const Results& results);

/// Whether other programs took enough CPU time to spoil a measurement.
bool machine_was_busy(const Results& results);

}  // namespace lab
