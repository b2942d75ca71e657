// How a call that breaks its contract fails. Any thread.
#pragma once

namespace tickloop::detail {

/// Throws `std::logic_error` with `message`.
[[noreturn]] void misuse(const char* message);

/// As `misuse`, for a call that did not find its loop on this thread. The message also names the
/// other cause of that, a second copy of the library.
[[noreturn]] void wrong_thread(const char* message);

/// For a loop that is on its own thread, but was made by another copy of the library.
[[noreturn]] void second_copy();

}  // namespace tickloop::detail
