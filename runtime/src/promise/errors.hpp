// The errors of work that is cancelled, and how to look into an error without throwing it. Loop
// thread only.
#pragma once

#include "base/descriptor.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop::detail {

/// A cancellation that is the usual end of a wait, and so never counts as unhandled.
struct ExpectedCancellation : std::system_error {
  explicit ExpectedCancellation(const std::string& what)
      : system_error(os_error(ECANCELED, what)) {}
};

/// The thrown object, or null.
inline void* object_of(const std::exception_ptr& reason) noexcept {
  return *reinterpret_cast<void* const*>(&reason);
}

bool is_cancellation(const std::exception_ptr& reason) noexcept;
/// Returns the exception's `what()`, or an empty string if there is no memory.
std::string text_of(const std::exception_ptr& reason) noexcept;
bool is_expected(const std::exception_ptr& reason) noexcept;
/// Returns the error for spawned work that can never continue. `maker` is the maker of its promise,
/// or null.
std::exception_ptr broken_promise(const Work* maker) noexcept;

/// Returns text like ", cancelled by with_timeout at main.cpp:7". Empty if `owner` is null or not
/// cancelled.
std::string describe_ending(const Owner* owner);

/// Returns an `operation_canceled` error for work of `owner`. `describe()` names the work.
template <class Describe>
std::exception_ptr cancellation_of(const Describe& describe,
                                   const Owner* owner = nullptr) noexcept {
  return failure_of(ECANCELED, [&] { return describe() + describe_ending(owner); });
}

/// Returns the message of the error that `failure_at` makes.
std::string describe_failure(int error, const char* what, Site site, const Owner* owner,
                             Duration limit);

/// Returns an error about "`what` at `site`". `what` must be a string literal. The message includes
/// the `limit` of a timeout, and what cancelled `owner`. Recent errors are cached and shared.
std::exception_ptr failure_at(int error, const char* what, Site site, const Owner* owner,
                              Duration limit = {}) noexcept;
/// If `reason` is a shared error from `failure_at`, returns a copy, which can have its own origin.
/// Otherwise returns `reason`.
std::exception_ptr unshared(std::exception_ptr reason) noexcept;

}  // namespace tickloop::detail
