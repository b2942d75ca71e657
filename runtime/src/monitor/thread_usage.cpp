#include "monitor/thread_usage.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace tickloop::detail {
namespace {

Descriptor open_of_thread(pid_t thread, const char* name) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/" + name;
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

/// The number after the `count`th space of `text`, or 0.
std::int64_t field_of(std::string_view text, int count) noexcept {
  for (; count > 0 && !text.empty(); --count)
    text.remove_prefix(std::min(text.find(' '), text.size() - 1) + 1);
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

LostTime& LostTime::operator+=(const LostTime& other) noexcept {
  blocked += other.blocked;
  preempted += other.preempted;
  faulting += other.faulting;
  return *this;
}

LostTime LostTime::operator*(double factor) const noexcept {
  return {scaled(blocked, factor), scaled(preempted, factor), scaled(faulting, factor)};
}

Cause LostTime::cause_within(Nanos time) const noexcept {
  if (blocked + faulting <= (time - preempted) / 2) return Cause::long_callback;
  return faulting > blocked ? Cause::page_faults : Cause::blocking_call;
}

// The kernel does not time page faults. A minor fault takes up to 10 us in a virtual machine.
Nanos ThreadUsage::Faults::time_since(const Faults& before) const noexcept {
  return std::max<Nanos>(
      std::min(kernel_time - before.kernel_time, (count - before.count) * 10'000), 0);
}

ThreadUsage::ThreadUsage() : id_(gettid()), schedstat_(open_of_thread(id_, "schedstat")) {
  pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  last_ = read();
}

LostTime ThreadUsage::since_last_call(Nanos wall, Nanos outside) noexcept {
  const Totals before = std::exchange(last_, read());
  const Nanos cpu = last_.cpu - before.cpu;
  const Nanos off_cpu = std::max<Nanos>(wall - outside - cpu, 0);
  const std::int64_t sleeps = last_.sleeps - before.sleeps;
  const Nanos preempted =
      sleeps == 0 ? off_cpu : std::min(off_cpu, last_.run_queue - before.run_queue);
  // Prefer the watchdog's samples: unlike the kernel's counts, they weight sleeps by length.
  const std::int64_t in_fault = last_.seen_in_fault - before.seen_in_fault;
  const std::int64_t looks = in_fault + last_.seen_in_call - before.seen_in_call;
  const double share_of_faults =
      looks != 0 ? ratio(in_fault, looks)
                 : std::min(ratio(last_.major_faults - before.major_faults, sleeps), 1.0);
  const Nanos asleep_in_faults = scaled(off_cpu - preempted, share_of_faults);
  return {off_cpu - preempted - asleep_in_faults, preempted,
          asleep_in_faults + std::min(cpu, last_.faults.time_since(before.faults))};
}

std::pair<ThreadUsage::State, ThreadUsage::Faults> ThreadUsage::look() {
  std::array<char, 512> room{};
  // The fields follow the thread's name, which is in parentheses and may itself contain them.
  std::string_view fields = read_proc_file(open_of_thread(id_, "stat"), room);
  const std::size_t bracket = fields.rfind(')');
  fields = bracket != std::string_view::npos ? fields.substr(bracket) : ")";
  const Faults faults{field_of(fields, 8) + field_of(fields, 10),
                      field_of(fields, 13) * (1'000'000'000 / sysconf(_SC_CLK_TCK))};
  const bool is_stopped = fields.starts_with(") T") || fields.starts_with(") t");
  if (fields.starts_with(") R") || is_stopped) return {State::runnable, faults};
  // This file starts with the number of the system call, -1 outside a call, or "running".
  const std::string_view call = read_proc_file(open_of_thread(id_, "syscall"), room);
  if (call.starts_with('r')) return {State::runnable, faults};
  if (!call.empty()) (call.starts_with('-') ? seen_in_fault_ : seen_in_call_).add(1);
  return {call.starts_with('-') ? State::in_fault : State::in_call, faults};
}

ThreadUsage::Totals ThreadUsage::read() const noexcept {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  // The second number is the time spent ready to run. Not every kernel keeps it.
  std::array<char, 512> room{};
  const std::string_view schedule = read_proc_file(schedstat_, room);
  return {.cpu = cpu_time(),
          .run_queue = field_of(schedule, 1),
          .sleeps = usage.ru_nvcsw,
          .major_faults = usage.ru_majflt,
          .faults = {usage.ru_minflt + usage.ru_majflt,
                     usage.ru_stime.tv_sec * 1'000'000'000 + usage.ru_stime.tv_usec * 1000},
          .seen_in_call = seen_in_call_.get(),
          .seen_in_fault = seen_in_fault_.get()};
}

}  // namespace tickloop::detail
