#include "lab/stress/cpus.hpp"

#include <sched.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <system_error>

#include "lab/cpu_time.hpp"

namespace tickloop::lab {

std::vector<std::size_t> allowed_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  std::vector<std::size_t> cpus;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void run_only_on(const std::vector<std::size_t>& cpus) {
  cpu_set_t set{};
  for (const std::size_t cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot pin a thread");
}

OthersLoad::OthersLoad(std::vector<std::size_t> cpus) : cpus_(std::move(cpus)) {}

double OthersLoad::so_far() const {
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  return seconds < 0.15 ? 0 : std::max((others_seconds() - before_) / seconds, 0.0);
}

// Linux counts idle time exactly, but samples busy time.
double OthersLoad::others_seconds() const {
  const double now =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  double busy = 0;
  std::ifstream file("/proc/stat");
  for (std::string line; getline(file, line) && line.starts_with("cpu");) {
    std::size_t cpu = 0;
    std::array<double, 5> ticks{};  // User, nice, system, idle, and idle with I/O out.
    std::istringstream fields(line.substr(3));
    if (line[3] == ' ' || !(fields >> cpu) || std::ranges::count(cpus_, cpu) == 0) continue;
    for (double& each : ticks) fields >> each;
    busy += now - (ticks[3] + ticks[4]) / static_cast<double>(sysconf(_SC_CLK_TCK));
  }
  return busy - static_cast<double>(process_cpu_ns()) / 1e9;
}

}  // namespace tickloop::lab
