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

/// How the process was scheduled when the library was loaded. It reflects `taskset`, `chrt` and
/// `nice`, but not what a loop's thread has since done for itself.
class OriginalScheduling {
 public:
  OriginalScheduling() noexcept {
    knows_cpus_ = sched_getaffinity(getpid(), sizeof cpus_, cpus_.data()) == 0;
    sched_getparam(getpid(), &parameters_);
  }

  // Each of these may be refused, and the thread then keeps what it inherited.

  void apply_to(pthread_t thread) const noexcept {
    pthread_setschedparam(thread, policy_, &parameters_);
    if (knows_cpus_) pthread_setaffinity_np(thread, sizeof cpus_, cpus_.data());
  }
  void apply_niceness() const noexcept {
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), niceness_);
  }

 private:
  /// Enough for the 8,192 CPUs that Linux allows.
  std::array<cpu_set_t, 8> cpus_{};
  bool knows_cpus_ = false;
  int policy_ = sched_getscheduler(getpid());
  sched_param parameters_{};
  int niceness_ = getpriority(PRIO_PROCESS, static_cast<id_t>(getpid()));
};

[[gnu::init_priority(101)]] const OriginalScheduling original_scheduling;

thread_local sigset_t creators_mask;

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  // The thread inherits this mask. A fault belongs to the thread that caused it, and blocking that
  // would bypass the host's crash handler or profiler.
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
      original_scheduling.apply_niceness();
      std::fesetenv(FE_DFL_ENV);
      pthread_setname_np(pthread_self(), name);
      creators_mask = before;
      body();
    });
    // The thread cannot do this itself: behind a pinned real-time caller it would never get to run.
    original_scheduling.apply_to(thread.native_handle());
    scheduled.set_value();
    return thread;
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), std::string("tickloop: cannot start the thread ") + name);
  }
}

const sigset_t& creators_signal_mask() noexcept { return creators_mask; }

}  // namespace tickloop::detail
