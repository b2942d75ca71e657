// What the kernel knows of the loop thread: whether it computed, blocked, took page faults, or
// waited for a CPU.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ctime>
#include <span>
#include <string_view>

#include "base/descriptor.hpp"
#include "monitor/published.hpp"
#include "monitor/stamp_clock.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// The parts of a span in which the thread did not run the program's code.
struct LostTime {
  /// In a system call.
  Nanos blocked = 0;
  /// Ready to run, but waiting for a CPU.
  Nanos preempted = 0;
  /// In page faults, on a CPU or not.
  Nanos faulting = 0;

  LostTime& operator+=(const LostTime& other) noexcept;
  LostTime operator*(double factor) const noexcept;
  /// Code that would have been slow anyway is blamed for all of its `time`, even if a busy machine
  /// stretched it.
  bool is_the_fault_of_the_os(Nanos time, Nanos threshold) const noexcept {
    return preempted > time / 4 * 3 && time - preempted < threshold;
  }
  /// Returns why callbacks took `time`, which includes this lost time.
  Cause cause_within(Nanos time) const noexcept;
};

/// Must be constructed on the thread that it measures.
class ThreadUsage {
 public:
  enum class State : std::uint8_t { runnable, in_call, in_fault };

  /// Totals since the thread began.
  struct Faults {
    std::int64_t count = 0;
    Nanos kernel_time = 0;

    /// An estimate of the CPU time that page faults have taken since `before`.
    Nanos time_since(const Faults& before) const noexcept;
  };

  ThreadUsage();

  /// Measured thread only. Returns the time lost in the `wall` time since the last call, of which
  /// `outside` was spent outside callbacks. Makes three system calls.
  LostTime since_last_call(Nanos wall, Nanos outside) noexcept;

  /// Watchdog only. Samples the thread's state. `since_last_call` also uses these samples.
  std::pair<State, Faults> look();

  // Any thread.

  pid_t id() const noexcept { return id_; }
  Nanos cpu_time() const noexcept { return read_clock(cpu_clock_); }

 private:
  struct Totals {
    Nanos cpu = 0;
    Nanos run_queue = 0;
    std::int64_t sleeps = 0;
    std::int64_t major_faults = 0;
    Faults faults;
    std::int64_t seen_in_call = 0;
    std::int64_t seen_in_fault = 0;
  };

  Totals read() const noexcept;

  pid_t id_;
  clockid_t cpu_clock_{};
  Descriptor schedstat_;
  Published<std::int64_t> seen_in_call_;
  Published<std::int64_t> seen_in_fault_;
  Totals last_;
};

/// Returns as much of the file as fits in `room`, or nothing if the file cannot be read.
inline std::string_view read_proc_file(const Descriptor& file, std::span<char> room) noexcept {
  const ssize_t size = pread(file.get(), room.data(), room.size(), 0);
  return {room.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

inline double ratio(std::int64_t part, std::int64_t whole) noexcept {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

inline Nanos scaled(Nanos value, double factor) noexcept {
  return std::llround(static_cast<double>(value) * factor);
}

}  // namespace tickloop::detail
