// Process exit, and the module that the library is linked into. Any thread.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <memory>
#include <new>

namespace tickloop::detail {

/// Whether any thread has called `exit`. In the destructor of a static object, this is reliable
/// only if `watch_for_exit` has been called since the object was constructed.
bool process_is_exiting() noexcept;
void watch_for_exit() noexcept;

/// Called by a destructor that cannot do its work, because another thread still uses `what`. The
/// caller must leave everything as it is, which is correct during `exit`. At any other time this is
/// a bug in the program, which is aborted with a message when the calling thread ends.
void abort_unless_exiting(const char* what, const char* circumstance) noexcept;
[[noreturn]] void abort_for_destroying(const char* what, const char* circumstance) noexcept;

/// Keeps the object that `pointer` owns alive forever, and leaves `pointer` unchanged.
template <class T>
void leak(const std::shared_ptr<T>& pointer) noexcept {
  alignas(std::shared_ptr<T>) std::array<std::byte, sizeof pointer> room;
  ::new (room.data()) std::shared_ptr<T>(pointer);
}

/// Like `getpid`, without a system call.
pid_t process_id() noexcept;

/// Keeps this code mapped after `dlclose`, for threads that cannot be waited for.
void pin_module() noexcept;

/// Like `misuse`, for a loop that is on the right thread but was made by another copy of the
/// library.
[[noreturn]] void second_copy();

}  // namespace tickloop::detail
