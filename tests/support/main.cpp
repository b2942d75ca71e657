// Runs the tests. With --one-cpu the process has one CPU from its start, and with --serial-tbb the
// host holds oneTBB to one thread.
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "support/host_tbb.hpp"

namespace {

/// Returns at once if there is only one.
bool restart_on_one_cpu(std::vector<char*>& arguments) {
  cpu_set_t cpus{};
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1) return true;
  CPU_ZERO(&cpus);
  CPU_SET(static_cast<unsigned>(sched_getcpu()), &cpus);
  return sched_setaffinity(0, sizeof cpus, &cpus) == 0 &&
         execv("/proc/self/exe", arguments.data()) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<char*> arguments(argv, argv + argc + 1);
  testing::InitGoogleTest(&argc, argv);
  std::shared_ptr<void> limit;
  for (const std::string_view argument : std::span(argv + 1, argv + argc)) {
    if (argument == "--serial-tbb") limit = host::limit_parallelism(1);
    if (argument == "--one-cpu" && !restart_on_one_cpu(arguments)) return 1;
  }
  return RUN_ALL_TESTS();
}
