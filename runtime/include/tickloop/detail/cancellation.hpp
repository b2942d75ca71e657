// How a `std::stop_token` ends a wait. Loop thread only, though the stop may come from any thread.
#pragma once

#include <exception>
#include <functional>
#include <stop_token>
#include <string>

#include "tickloop/detail/state.hpp"

namespace tickloop::detail {

/// A `std::system_error` of `operation_canceled`, or `std::bad_alloc` if there is no memory for
/// one.
std::exception_ptr cancellation_of(const std::function<std::string()>& describe) noexcept;

void watch_token(const std::stop_token& token, State& wait, std::string what,
                 std::function<void()> undo, Site site);

/// If a stop is requested while `promise` is pending, rejects it with `operation_canceled` and then
/// calls `undo`: at once on the loop's thread, and in a task from any other.
template <class P, class Describe, class Undo>
void cancel_on(const std::stop_token& token, const P& promise, const Describe& describe,
               Undo&& undo, Site site) {
  if (token.stop_possible()) [[unlikely]] {
    watch_token(token, Access::state(promise), describe(), std::forward<Undo>(undo), site);
  }
}

}  // namespace tickloop::detail
