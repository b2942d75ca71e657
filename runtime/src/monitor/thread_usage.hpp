// What the kernel knows of the loop thread: whether it computed, blocked, or waited for a CPU.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <fstream>

#include "base/descriptor.hpp"
#include "monitor/stamp_clock.hpp"

namespace tickloop::detail {

/// Made on the thread that it is about.
class ThreadUsage {
 public:
  struct OffCpu {
    Nanos blocked = 0;
    Nanos preempted = 0;
  };

  ThreadUsage()
      : id_(gettid()), schedstat_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {
    pthread_getcpuclockid(pthread_self(), &cpu_clock_);
    last_ = read();
  }

  /// That thread only. How the time since the last call was spent, given that `asleep` of it was
  /// the loop's own waiting.
  OffCpu since_last_call(Nanos wall, Nanos asleep) noexcept {
    const Totals before = std::exchange(last_, read());
    const Nanos off_cpu = std::max<Nanos>(wall - asleep - (last_.cpu - before.cpu), 0);
    if (last_.voluntary_switches == before.voluntary_switches) return {.preempted = off_cpu};
    const Nanos preempted = std::min(off_cpu, last_.run_queue - before.run_queue);
    return {.blocked = off_cpu - preempted, .preempted = preempted};
  }

  // Any thread.

  pid_t id() const noexcept { return id_; }
  Nanos cpu_time() const noexcept {
    timespec time{};
    clock_gettime(cpu_clock_, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  /// Running, or ready to.
  bool runnable() const {
    std::string line;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(id_) + "/stat"), line);
    // The state follows the thread's name, which is in brackets and may hold some.
    const std::size_t bracket = line.rfind(')');
    return bracket != std::string::npos && line.compare(bracket, 3, ") R") == 0;
  }

 private:
  struct Totals {
    Nanos cpu = 0;
    Nanos run_queue = 0;
    long voluntary_switches = 0;
  };

  Totals read() const noexcept {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    Totals totals{.cpu = cpu_time(), .voluntary_switches = usage.ru_nvcsw};
    // The second number is the time spent ready to run. Not every kernel keeps it.
    std::array<char, 96> text{};
    const ssize_t size = pread(schedstat_.get(), text.data(), text.size(), 0);
    const char* end = text.data() + std::max<ssize_t>(size, 0);
    if (const char* space = std::find(text.cbegin(), end, ' '); space != end)
      std::from_chars(space + 1, end, totals.run_queue);
    return totals;
  }

  pid_t id_;
  clockid_t cpu_clock_{};
  Descriptor schedstat_;
  Totals last_;
};

}  // namespace tickloop::detail
