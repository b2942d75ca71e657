// How much CPU time has been used. Any thread.
#pragma once

#include <cstdint>
#include <ctime>

namespace tickloop::lab {

inline std::int64_t cpu_time_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline std::int64_t process_cpu_ns() { return cpu_time_ns(CLOCK_PROCESS_CPUTIME_ID); }
inline std::int64_t thread_cpu_ns() { return cpu_time_ns(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace tickloop::lab
