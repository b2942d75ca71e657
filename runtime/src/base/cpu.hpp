// The few things that differ between processors: some instructions, and the page size. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tickloop/time.hpp"

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "tickloop runs only on x86-64 and AArch64 processors"
#endif

namespace tickloop::detail {

/// A counter that ticks at a constant rate, and costs less to read than a clock.
inline std::int64_t cycles() noexcept {
#if defined(__x86_64__)
  return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#else
  std::int64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#endif
}

/// How many `cycles` pass in `length`. On x86-64 this is right only within a factor of two, which
/// is enough to bound a spin.
inline std::int64_t rough_cycles(Duration length) noexcept {
#if defined(__x86_64__)
  return length.count() * 3;
#else
  std::int64_t per_second = 0;
  asm("mrs %0, cntfrq_el0" : "=r"(per_second));
  return length.count() * per_second / 1'000'000'000;
#endif
}

inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

/// No later instruction starts until the earlier branches are resolved.
inline void stop_speculation() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_lfence();
#else
  asm volatile("isb" ::: "memory");
#endif
}

/// Returns the whole pages in a range to the system. `free` alone often keeps them.
void release_pages(void* start, std::size_t size) noexcept;

// GCC treats a function that only prefetches as having no effect, and drops calls to it. So these
// functions use `asm volatile`.

inline void prefetch_for_read(const void* address) noexcept {
#if defined(__x86_64__)
  asm volatile("prefetcht0 (%0)" : : "r"(address));
#else
  asm volatile("prfm pldl1keep, [%0]" : : "r"(address));
#endif
}

inline void prefetch_for_write(const void* address) noexcept {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  asm volatile("prfm pstl1keep, [%0]" : : "r"(address));
#endif
}

}  // namespace tickloop::detail
