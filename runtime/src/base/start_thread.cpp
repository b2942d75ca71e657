#include "base/start_thread.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cfenv>
#include <future>
#include <string>
#include <system_error>

#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop::detail {
namespace {

/// How a thread is scheduled. A new thread inherits all of it.
struct Scheduling {
  explicit Scheduling(pid_t thread) noexcept
      : policy(sched_getscheduler(thread)),
        niceness(getpriority(PRIO_PROCESS, static_cast<id_t>(thread))) {
    knows_cpus = sched_getaffinity(thread, sizeof cpus, cpus.data()) == 0;
    sched_getparam(thread, &parameters);
  }

  int policy;
  int niceness;
  sched_param parameters{};
  /// Enough for the 8,192 CPUs that Linux allows.
  std::array<cpu_set_t, 8> cpus{};
  bool knows_cpus = false;
};

/// The process's scheduling when the library was loaded. It reflects `taskset`, `chrt` and `nice`,
/// but not changes that a loop's thread has since made to itself.
[[gnu::init_priority(101)]] const Scheduling original(getpid());

// These two functions change only the settings that differ, since systemd's
// `SystemCallFilter=~@resources` kills a process for any such call. If a change is refused, the
// thread keeps what it inherited.

void restore_policy_and_cpus(pthread_t thread, const Scheduling& inherited) noexcept {
  if (inherited.policy != original.policy ||
      inherited.parameters.sched_priority != original.parameters.sched_priority)
    pthread_setschedparam(thread, original.policy, &original.parameters);
  if (original.knows_cpus &&
      !CPU_EQUAL_S(sizeof original.cpus, inherited.cpus.data(), original.cpus.data()))
    pthread_setaffinity_np(thread, sizeof original.cpus, original.cpus.data());
}

void restore_own_niceness() noexcept {
  if (Scheduling(gettid()).niceness != original.niceness)
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), original.niceness);
}

thread_local sigset_t creators_mask;

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  // The thread inherits this mask. Fault signals go to the thread that caused them, so blocking
  // them would bypass the application's crash handler or profiler.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGPROF})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const OnExit restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  try {
    std::promise<void> scheduled;
    std::thread thread([name, before, body = std::move(body), go = scheduled.get_future()] {
      go.wait();
      restore_own_niceness();
      std::fesetenv(FE_DFL_ENV);
      pthread_setname_np(pthread_self(), name);
      creators_mask = before;
      body();
    });
    // The new thread cannot do this itself: it would never run if the caller is a pinned real-time
    // thread.
    restore_policy_and_cpus(thread.native_handle(), Scheduling(gettid()));
    scheduled.set_value();
    return thread;
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), std::string("tickloop: cannot start the thread ") + name);
  }
}

const sigset_t& creators_signal_mask() noexcept { return creators_mask; }

}  // namespace tickloop::detail
