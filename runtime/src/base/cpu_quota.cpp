#include "base/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

namespace tickloop::detail {
namespace {

namespace fs = std::filesystem;

constexpr double no_quota = std::numeric_limits<double>::infinity();

bool lists_cpu(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

/// Returns the process's cgroup path, or an empty path if it is in no such hierarchy. Each line of
/// the file is "number:controllers:path".
fs::path own_group(const fs::path& root, bool version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       getline(file, number, ':') && getline(file, controllers, ':') && getline(file, path);) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

/// "max", and -1 in cgroups version 1, mean no limit.
double quota_of_group(const fs::path& directory) {
  double time = 0;
  double period = 0;
  if (!(std::ifstream(directory / "cpu.max") >> time >> period)) {
    std::ifstream(directory / "cpu.cfs_quota_us") >> time;
    std::ifstream(directory / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : no_quota;
}

}  // namespace

double read_cpu_quota(const fs::path& root) {
  double least = no_quota;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    const std::size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string unused;
    std::string top_group;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> top_group >> mount_point;
    std::istringstream(line.substr(separator)) >> unused >> type >> unused >> options;
    if (type != "cgroup2" && !lists_cpu(options)) continue;

    // A container may see only its own part of the hierarchy.
    fs::path directory = root / fs::path(mount_point).relative_path();
    least = std::min(least, quota_of_group(directory));
    for (const fs::path& name : own_group(root, type == "cgroup2").lexically_relative(top_group)) {
      if (name == "..") break;
      least = std::min(least, quota_of_group(directory /= name));
    }
  }
  return least;
}

double cpu_quota() noexcept {
  try {
    static const double quota = read_cpu_quota("/");
    return quota;
  } catch (const std::bad_alloc&) {
    return no_quota;
  }
}

}  // namespace tickloop::detail
