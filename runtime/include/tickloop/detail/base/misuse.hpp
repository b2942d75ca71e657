// How a call that breaks its contract fails. Any thread.
#pragma once

namespace tickloop::detail {

/// Throws `std::logic_error` with `message`.
[[noreturn]] void misuse(const char* message);

/// Like `misuse`, for a call that did not find its loop on this thread. The message also names the
/// other possible cause: a second copy of the library.
[[noreturn]] void wrong_thread(const char* message);

}  // namespace tickloop::detail
