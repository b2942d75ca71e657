// Reading a CPU quota, from copies of what Linux shows.
#include "base/cpu_quota.hpp"

#include <cmath>

#include "support/fixtures.hpp"

namespace {

double quota_with(std::initializer_list<std::pair<std::string, std::string>> files) {
  const TemporaryFolder root;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    static_cast<void>(root.file(name, content));
  }
  return tl::detail::read_cpu_quota(root.path());
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheProcessesGroup) {
  EXPECT_EQ(
      quota_with({{"proc/self/cgroup", "0::/slice/app:1/main\n"},
                  {"proc/self/mountinfo", "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"},
                  {"cg/other/cpu.max", "10000 100000\n"},
                  {"cg/slice/cpu.max", "400000 100000\n"},
                  {"cg/slice/app:1/cpu.max", "150000 100000\n"},
                  {"cg/slice/app:1/main/cpu.max", "max 100000\n"}}),
      1.5);
}

TEST(CpuQuota, IsFoundInAContainerUnderVersion1) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/\n"},
                        {"proc/self/mountinfo",
                         "1 0 0:1 / /set ro - cgroup cgroup rw,cpuset\n"
                         "2 0 0:2 /docker/abc /cpu ro - cgroup cgroup rw,cpu,cpuacct\n"},
                        {"set/cpu.max", "1 100\n"},
                        {"cpu/cpu.cfs_quota_us", "50000\n"},
                        {"cpu/cpu.cfs_period_us", "100000\n"}}),
            0.5);
}

TEST(CpuQuota, IsInfiniteWithoutALimitOrWithoutTheFiles) {
  EXPECT_TRUE(std::isinf(quota_with({})));
  EXPECT_TRUE(
      std::isinf(quota_with({{"proc/self/cgroup", "1:cpu:/\n"},
                             {"proc/self/mountinfo", "2 0 0:2 / /cpu rw - cgroup cgroup rw,cpu\n"},
                             {"cpu/cpu.cfs_quota_us", "-1\n"},
                             {"cpu/cpu.cfs_period_us", "100000\n"}})));
}

}  // namespace
