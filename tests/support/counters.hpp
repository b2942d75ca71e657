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

std::chrono::nanoseconds process_cpu_time();
std::size_t open_descriptors();

}  // namespace counters
