#include "support/counters.hpp"

#include <malloc.h>
#include <sys/epoll.h>

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <limits>
#include <new>

namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

thread_local std::size_t allocation_count = 0;
thread_local std::size_t allocation_limit = no_limit;
thread_local std::size_t clock_read_count = 0;
thread_local counters::VirtualSteadyClock* virtual_clock = nullptr;
std::atomic<std::int64_t> bytes_in_use = 0;

void* allocate(std::size_t size, std::size_t alignment) {
  void* memory = nullptr;
  if (allocation_count >= allocation_limit || posix_memalign(&memory, alignment, size) != 0)
    throw std::bad_alloc();
  ++allocation_count;
  bytes_in_use.fetch_add(static_cast<std::int64_t>(malloc_usable_size(memory)),
                         std::memory_order_relaxed);
  return memory;
}

std::chrono::nanoseconds cpu_time(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void deallocate(void* memory) noexcept {
  if (memory == nullptr) return;
  bytes_in_use.fetch_sub(static_cast<std::int64_t>(malloc_usable_size(memory)),
                         std::memory_order_relaxed);
  std::free(memory);
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  try {
    return operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
void operator delete(void* memory) noexcept { deallocate(memory); }
void operator delete(void* memory, std::size_t) noexcept { deallocate(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { deallocate(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { deallocate(memory); }

// The linker sends calls of `steady_clock::now` to the second of these.
std::chrono::steady_clock::time_point real_now() asm("__real__ZNSt6chrono3_V212steady_clock3nowEv");
std::chrono::steady_clock::time_point counted_now() asm(
    "__wrap__ZNSt6chrono3_V212steady_clock3nowEv");

std::chrono::steady_clock::time_point counted_now() {
  ++clock_read_count;
  return virtual_clock != nullptr ? virtual_clock->read() : real_now();
}

int real_epoll_wait(int, epoll_event*, int, int) asm("__real_epoll_wait");
int counted_epoll_wait(int, epoll_event*, int, int) asm("__wrap_epoll_wait");

int counted_epoll_wait(int set, epoll_event* events, int most, int timeout) {
  if (virtual_clock != nullptr && timeout != 0) virtual_clock->count_wait();
  return real_epoll_wait(set, events, most, timeout);
}

namespace counters {

std::size_t allocations() { return allocation_count; }
std::int64_t live_bytes() { return bytes_in_use.load(std::memory_order_relaxed); }
std::size_t clock_reads() { return clock_read_count; }

FailingAllocations::FailingAllocations(std::size_t allowed) {
  allocation_limit = allocation_count + allowed;
}
FailingAllocations::~FailingAllocations() { allocation_limit = no_limit; }

VirtualSteadyClock::VirtualSteadyClock(std::chrono::nanoseconds step) : step_(step) {
  virtual_clock = this;
}
VirtualSteadyClock::~VirtualSteadyClock() { virtual_clock = nullptr; }

void VirtualSteadyClock::advance(std::chrono::nanoseconds length) {
  now_ += length;
  waits_in_a_row_ = 0;
}

void VirtualSteadyClock::count_wait() {
  if (++waits_in_a_row_ == 5) advance(step_);
}

std::chrono::nanoseconds thread_cpu_time() { return cpu_time(CLOCK_THREAD_CPUTIME_ID); }
std::chrono::nanoseconds process_cpu_time() { return cpu_time(CLOCK_PROCESS_CPUTIME_ID); }

std::size_t open_descriptors() {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

}  // namespace counters
