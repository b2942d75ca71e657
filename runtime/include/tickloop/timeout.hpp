// Limits on how long work may take. Loop thread only.
#pragma once

#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/child_call.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

/// Settles like `promise`, or rejects with `std::errc::timed_out` after `limit`. The work behind
/// `promise` continues. This is a choice, so a read or a receive that times out consumes nothing,
/// and later reads overtake it.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
[[nodiscard]] PromiseFrom<T, P> with_timeout(P&& promise, Delay limit,
                                             const std::stop_token& stop = {},
                                             Site site = Site::current()) {
  const Promise<T> own = std::forward<P>(promise);
  Promise<T> result = detail::new_promise<T>();
  detail::limit_wait(detail::Access::state(own), detail::Access::state(result),
                     detail::pass_outcome<T>, limit.length(), stop, site);
  return result;
}

/// Calls `work`, which may take a stop token, and owns everything that it starts. After `limit`, or
/// on `stop`, this cancels the work, waits for it to end, and rejects with `std::errc::timed_out`
/// or `operation_canceled`. A value that the work still returns is delivered, and an exception from
/// the work, other than the cancellation, is nested in the error. A CPU job that is running is
/// waited for however long it takes.
///
/// If the work fails before the limit, the rest of it is cancelled. If it succeeds, its CPU jobs
/// are waited for, and its other work continues under the caller's owner. Calls nested more than
/// 4,096 deep throw `std::length_error`.
template <class F, class T = detail::ValueWithToken<F>>
[[nodiscard]] PromiseFrom<T, F> with_timeout(F&& work, Delay limit,
                                             const std::stop_token& stop = {},
                                             Site site = Site::current()) {
  return detail::call_as_child(detail::ChildKind::timeout, std::forward<F>(work), limit.length(),
                               stop, site);
}

/// A `with_timeout` that the caller's cancellation does not reach, and that also starts in
/// cancelled work. Use it for clean-up, and for steps that must not be interrupted.
template <class F, class T = detail::ValueWithToken<F>>
[[nodiscard]] PromiseFrom<T, F> shield(F&& work, Delay limit, Site site = Site::current()) {
  return detail::call_as_child(detail::ChildKind::shield, std::forward<F>(work), limit.length(), {},
                               site);
}

}  // namespace tickloop
