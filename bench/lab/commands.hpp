// What each of the lab's commands does, once its options are known. Each gives the exit status.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lab/catalogue.hpp"
#include "lab/results/results.hpp"

namespace tickloop::lab {

/// Empty paths are not written.
struct Outputs {
  std::filesystem::path json;
  std::filesystem::path csv;
  std::filesystem::path html;
  std::filesystem::path hdr;
  std::filesystem::path trace;
  /// Print every table.
  bool verbose = false;
};

struct StressCommand {
  StressOptions options;
  std::vector<std::string> subjects;
  std::vector<double> rates{options.rate_per_s};
  std::int64_t repeat = 1;
  bool pin = false;
  bool sweep = false;
  std::int64_t limit_ns = 1'000'000;
};

struct StarveCommand {
  /// None means all.
  std::vector<std::string> scenarios;
  std::string profile = "browser";
  std::int64_t intensity_ns = 120'000'000;
  bool sweep = false;
};

int stress_command(const Catalogue& catalogue, StressCommand command, const Outputs& outputs,
                   const std::string& command_line);
int starve_command(const StarveCommand& command, const Outputs& outputs,
                   const std::string& command_line);
int report_command(const std::vector<std::filesystem::path>& files, const Outputs& outputs);
int compare_command(const std::filesystem::path& before, const std::filesystem::path& after);

}  // namespace tickloop::lab
