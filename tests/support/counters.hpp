// Counts what the library costs, and makes allocations fail.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace counters {

/// Calls of `operator new` on this thread.
std::size_t allocations();
/// What `operator new` has given out, on all threads, and has not got back.
std::int64_t live_bytes();
/// Reads of the steady clock on this thread.
std::size_t clock_reads();

/// While it lives, this thread's allocations fail after the first `allowed`.
class FailingAllocations {
 public:
  explicit FailingAllocations(std::size_t allowed = 0);
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;
  ~FailingAllocations();
};

/// While it lives, this thread's steady clock starts at zero and stands still, but for `advance`.
/// Every deadline is in the real past, so a wait ends at once. When a loop that watches a
/// descriptor has waited several times in a row, the clock moves on by `step`.
class VirtualSteadyClock {
 public:
  explicit VirtualSteadyClock(std::chrono::nanoseconds step);
  VirtualSteadyClock(const VirtualSteadyClock&) = delete;
  VirtualSteadyClock& operator=(const VirtualSteadyClock&) = delete;
  ~VirtualSteadyClock();

  /// Also says, even with a length of zero, that the loop is not waiting.
  void advance(std::chrono::nanoseconds length);
  [[nodiscard]] std::chrono::steady_clock::time_point read() const { return now_; }
  void count_wait();

 private:
  std::chrono::nanoseconds step_;
  std::chrono::steady_clock::time_point now_;
  int waits_in_a_row_ = 0;
};

std::chrono::nanoseconds thread_cpu_time();
std::chrono::nanoseconds process_cpu_time();
std::size_t open_descriptors();

}  // namespace counters
