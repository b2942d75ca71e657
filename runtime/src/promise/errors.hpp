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
/// Its `what()`, or nothing if there is no memory.
std::string text_of(const std::exception_ptr& reason) noexcept;
bool is_expected(const std::exception_ptr& reason) noexcept;
/// For spawned work that can never go on. `maker` is that of its promise, or null.
std::exception_ptr broken_promise(const Work* maker) noexcept;

/// ", cancelled by with_timeout at main.cpp:7", or nothing if `owner` is null or not cancelled.
std::string describe_ending(const Owner* owner);

/// `operation_canceled` for the work `describe()` of `owner`.
template <class Describe>
std::exception_ptr cancellation_of(const Describe& describe,
                                   const Owner* owner = nullptr) noexcept {
  return failure_of(ECANCELED, [&] { return describe() + describe_ending(owner); });
}

/// The text of `failure_at`.
std::string describe_failure(int error, const char* what, Site site, const Owner* owner,
                             Duration limit);

/// An error about "`what` at `site`", where `what` is a literal. It names the `limit` of a timeout,
/// and the ending of an `owner`. An error that is asked for again and again is made only once.
std::exception_ptr failure_at(int error, const char* what, Site site, const Owner* owner,
                              Duration limit = {}) noexcept;
/// Returns a copy of such an error, which can have an origin of its own, and any other as it is.
std::exception_ptr unshared(std::exception_ptr reason) noexcept;

}  // namespace tickloop::detail
