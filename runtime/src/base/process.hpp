// The end of the process, and of the module that the library is linked into. Any thread.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <memory>
#include <new>

namespace tickloop::detail {

/// Whether the calling thread is inside `exit`. It walks the stack, so it is for rare paths.
bool process_is_exiting() noexcept;

/// For a destructor that cannot do its work, because another thread or a running callback still
/// uses `what`. During `exit` this returns, and the caller leaves everything to the system.
/// Otherwise it aborts with a message, since going on would free memory that is in use.
void abort_unless_exiting(const char* what, const char* circumstance) noexcept;

/// Keeps what `pointer` owns alive for good, and leaves `pointer` as it is.
template <class T>
void leak(const std::shared_ptr<T>& pointer) noexcept {
  alignas(std::shared_ptr<T>) std::array<std::byte, sizeof pointer> room;
  ::new (room.data()) std::shared_ptr<T>(pointer);
}

/// As `getpid`, without a system call.
pid_t process_id() noexcept;

/// Keeps this code mapped after `dlclose`, for threads that cannot be waited for.
void pin_module() noexcept;

}  // namespace tickloop::detail
