// The machine's CPUs: who else uses them, and where the lab's threads run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tickloop/time.hpp>
#include <vector>

namespace tickloop::lab {

/// Those that the calling thread may run on.
std::vector<std::size_t> allowed_cpus();

/// Keeps the calling thread on `cpus`. Throws `std::system_error`.
void run_only_on(const std::vector<std::size_t>& cpus);

/// Measures the CPU time on `cpus` that is not this process's.
class OthersLoad {
 public:
  explicit OthersLoad(std::vector<std::size_t> cpus);

  /// The mean so far, in CPUs. It is 0 until enough time has passed for Linux's coarse counts.
  [[nodiscard]] double so_far() const;

 private:
  [[nodiscard]] double others_seconds() const;

  std::vector<std::size_t> cpus_;
  tickloop::TimePoint start_ = std::chrono::steady_clock::now();
  double before_ = others_seconds();
};

}  // namespace tickloop::lab
