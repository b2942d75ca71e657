// Runs the tests. With --one-cpu the process has one CPU, and with --serial-tbb the host holds
// oneTBB to one thread.
#include <gtest/gtest.h>
#include <sched.h>

#include <memory>
#include <span>
#include <string_view>

#include "support/host_tbb.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::shared_ptr<void> limit;
  for (const std::string_view argument : std::span(argv + 1, argv + argc)) {
    if (argument == "--serial-tbb") limit = host::limit_parallelism(1);
    if (argument == "--one-cpu") {
      cpu_set_t one{};
      CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
      if (sched_setaffinity(0, sizeof one, &one) != 0) return 1;
    }
  }
  return RUN_ALL_TESTS();
}
