// Results as JSON. Every later version of the lab must read what this one wrote.
#pragma once

#include <filesystem>
#include <string>

#include "lab/results/results.hpp"

namespace tickloop::lab {

std::string to_json_text(const Results& results);

/// Reads a result file, or a snapshot that a `Monitor` saved. Throws a `UsageError` that names the
/// file and what is wrong with it.
Results load_results(const std::filesystem::path& path);

}  // namespace tickloop::lab
