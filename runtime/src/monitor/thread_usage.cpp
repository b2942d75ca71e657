#include "monitor/thread_usage.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>

namespace tickloop::detail {

ThreadUsage::ThreadUsage()
    : id_(gettid()), schedstat_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {
  pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  last_ = read();
}

Nanos ThreadUsage::cpu_time() const noexcept {
  timespec time{};
  clock_gettime(cpu_clock_, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

ThreadUsage::Totals ThreadUsage::read() const noexcept {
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

ThreadUsage::OffCpu ThreadUsage::since_last_call(Nanos wall, Nanos asleep) noexcept {
  const Totals before = std::exchange(last_, read());
  const Nanos off_cpu = std::max<Nanos>(wall - asleep - (last_.cpu - before.cpu), 0);
  if (last_.voluntary_switches == before.voluntary_switches) return {.preempted = off_cpu};
  const Nanos preempted = std::min(off_cpu, last_.run_queue - before.run_queue);
  return {.blocked = off_cpu - preempted, .preempted = preempted};
}

bool ThreadUsage::runnable() const {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(id_) + "/stat"), line);
  // The state follows the thread's name, which is in brackets and may hold some.
  const std::size_t bracket = line.rfind(')');
  return bracket != std::string::npos && line.compare(bracket, 3, ") R") == 0;
}

}  // namespace tickloop::detail
