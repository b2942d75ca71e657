// How the library starts its threads. Any thread.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace tickloop::detail {

/// Starts a thread called `name`, which receives no signal that is meant for the application. It
/// has the CPUs and the priority that the process began with and the default floating-point mode,
/// whatever the caller has. On failure, throws a `std::system_error` that names the thread.
std::thread start_thread(const char* name, std::function<void()> body);

/// On a thread from `start_thread`: the signal mask that its creator had.
const sigset_t& creators_signal_mask() noexcept;

}  // namespace tickloop::detail
