// How much CPU time the process's control groups allow it. Any thread.
#pragma once

#include <filesystem>

namespace tickloop::detail {

/// Returns the quota in CPUs, or infinity: the lowest limit of the process's group and its
/// ancestors, under either version of cgroups. Paths are read under `root` instead of `/`.
double read_cpu_quota(const std::filesystem::path& root);

/// Returns `read_cpu_quota("/")`, cached at the first call.
double cpu_quota() noexcept;

}  // namespace tickloop::detail
