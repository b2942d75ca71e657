#include "tickloop/detail/start_thread.hpp"

#include <pthread.h>

#include <csignal>
#include <string>
#include <system_error>

#include "tickloop/detail/on_exit.hpp"

namespace tickloop::detail {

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
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), std::string("tickloop: cannot start the thread ") + name);
  }
}

}  // namespace tickloop::detail
