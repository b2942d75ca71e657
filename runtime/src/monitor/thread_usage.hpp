// What the kernel knows of the loop thread: whether it computed, blocked, or waited for a CPU.
#pragma once

#include <sys/types.h>

#include <ctime>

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

  ThreadUsage();

  /// That thread only. How the time since the last call was spent, given that `asleep` of it was
  /// the loop's own waiting.
  OffCpu since_last_call(Nanos wall, Nanos asleep) noexcept;

  // Any thread.

  [[nodiscard]] pid_t id() const noexcept { return id_; }
  [[nodiscard]] Nanos cpu_time() const noexcept;
  /// Running, or ready to.
  [[nodiscard]] bool runnable() const;

 private:
  struct Totals {
    Nanos cpu = 0;
    Nanos run_queue = 0;
    long voluntary_switches = 0;
  };

  [[nodiscard]] Totals read() const noexcept;

  pid_t id_;
  clockid_t cpu_clock_{};
  Descriptor schedstat_;
  Totals last_;
};

}  // namespace tickloop::detail
