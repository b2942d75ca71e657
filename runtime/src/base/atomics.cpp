#include "base/atomics.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/cpu_quota.hpp"
#include "base/descriptor.hpp"
#include "base/spinning.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool woke_a_thread = false;

bool futex_wait(Atomic<std::uint32_t>& word, std::uint32_t expected, TimePoint deadline) noexcept {
  const timespec until = to_timespec(deadline.time_since_epoch());
  return syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
                 deadline == never ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY) == 0 ||
         errno != ETIMEDOUT;
}

void futex_wake(Atomic<std::uint32_t>& word, int threads) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
  woke_a_thread = true;
}

bool has_second_cpu() noexcept {
  if (cpu_quota() <= 1) return false;
  // A pinned thread can still have partners elsewhere, so the main thread's CPUs count too.
  cpu_set_t own;
  cpu_set_t main;
  if (sched_getaffinity(0, sizeof own, &own) != 0 ||
      sched_getaffinity(getpid(), sizeof main, &main) != 0) {
    return true;  // There are more CPUs than a `cpu_set_t` holds.
  }
  CPU_OR(&own, &own, &main);
  return CPU_COUNT(&own) > 1;
}

}  // namespace tickloop::detail
