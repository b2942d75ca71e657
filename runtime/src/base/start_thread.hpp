// How the library starts its threads. Any thread.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace tickloop::detail {

/// The thread has `name`, and takes no signal that is meant for the host. It has the CPUs and the
/// priority that the process began with and the default floating-point mode, whatever the caller
/// has. Throws a `std::system_error` that names it.
std::thread start_thread(const char* name, std::function<void()> body);

/// While this lives, a thread from `start_thread` has the signal mask that its creator had. The
/// threads and programs that it starts meanwhile inherit that.
class HostSignalMask {
 public:
  HostSignalMask() noexcept;
  HostSignalMask(const HostSignalMask&) = delete;
  HostSignalMask& operator=(const HostSignalMask&) = delete;
  ~HostSignalMask();

 private:
  sigset_t before_;
};

}  // namespace tickloop::detail
