// Checks of the library's own invariants. Any thread.
//
// The checks are on where TICKLOOP_ASSERTIONS is defined, as in the debug and sanitizer presets.
// They change no layout, so a program and the library may differ in that setting.
#pragma once

#include <source_location>

namespace tickloop::detail {

/// Prints the condition and its source location to standard error, and aborts.
[[noreturn]] void assertion_failed(
    const char* condition, std::source_location place = std::source_location::current()) noexcept;

}  // namespace tickloop::detail

#ifdef TICKLOOP_ASSERTIONS
#define TICKLOOP_ASSERT(condition) \
  ((condition) ? static_cast<void>(0) : ::tickloop::detail::assertion_failed(#condition))
#else
#define TICKLOOP_ASSERT(condition) static_cast<void>(false && (condition))
#endif
