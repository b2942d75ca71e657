// Runs a program of the ordering cases on tickloop's public API. README.md defines the programs.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <tickloop/options.hpp>
#include <vector>

namespace ordering {

/// Gives what the case's program logs. On the steady clock a pool is attached.
std::vector<std::string> run_case(const nlohmann::json& test_case, tickloop::Clock clock);

}  // namespace ordering
