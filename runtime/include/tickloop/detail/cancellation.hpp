// How a `std::stop_token` ends a wait. Loop thread only, though the stop may come from any thread.
#pragma once

#include <exception>
#include <functional>
#include <stop_token>
#include <string>

#include "tickloop/detail/descriptor.hpp"
#include "tickloop/detail/state.hpp"

namespace tickloop::detail {

/// A `std::system_error`, or `std::bad_alloc` if there is no memory for one.
template <class Describe>
[[gnu::noinline]] std::exception_ptr failure_of(int error, const Describe& describe) noexcept {
  try {
    return std::make_exception_ptr(os_error(error, describe()));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

template <class Describe>
std::exception_ptr cancellation_of(const Describe& describe) noexcept {
  return failure_of(ECANCELED, describe);
}

void watch_token(const std::stop_token& token, State& wait, std::string what,
                 std::function<void()> undo, Site site);

/// If a stop is requested while `wait` is pending, rejects it with `operation_canceled` and then
/// calls `undo`: at once on the loop's thread, and in a task from any other. If there is no memory
/// to listen with, does the same at once with `std::bad_alloc`.
template <class Describe, class Undo>
void cancel_on(const std::stop_token& token, State& wait, const Describe& describe,
               const Undo& undo, Site site) noexcept {
  if (!token.stop_possible() || !wait.pending()) [[likely]]
    return;
  try {
    watch_token(token, wait, describe(), undo, site);
  } catch (...) {
    wait.reject(std::current_exception());
    undo();
  }
}

template <IsPromise P, class Describe, class Undo>
void cancel_on(const std::stop_token& token, const P& promise, const Describe& describe,
               const Undo& undo, Site site) {
  cancel_on(token, Access::state(promise), describe, undo, site);
}

}  // namespace tickloop::detail
