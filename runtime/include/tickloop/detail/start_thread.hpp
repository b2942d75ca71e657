// How the library starts its threads. Any thread.
#pragma once

#include <functional>
#include <thread>

namespace tickloop::detail {

/// The thread has `name`, and takes no signal that is meant for the host. Throws a
/// `std::system_error` that names it.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace tickloop::detail
