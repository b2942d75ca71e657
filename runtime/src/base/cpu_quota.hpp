// How much CPU time the process's control groups allow it. Any thread.
#pragma once

#include <filesystem>

namespace tickloop::detail {

/// In CPUs, or infinity. It is the least of the limits of the process's group and of those above
/// it, under either version of cgroups. `root` stands for `/`.
double read_cpu_quota(const std::filesystem::path& root);

/// The same, as it was at the first call.
double cpu_quota() noexcept;

}  // namespace tickloop::detail
