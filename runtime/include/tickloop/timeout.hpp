// Limits on how long work may take. Loop thread only.
#pragma once

#include <concepts>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

namespace detail {

/// Settles the result as the work has settled. Both have the same type.
using PassOutcome = void (*)(PromiseState& work, PromiseState& result) noexcept;

template <class T>
void pass_outcome(PromiseState& work, PromiseState& result) noexcept {
  pass_on(static_cast<StateOf<T>&>(work), static_cast<StateOf<T>&>(result));
}

/// The work of one `with_timeout`: a promise, or a function that starts it.
struct TimedWork {
  Handle<PromiseState> promise;
  Handle<PromiseState> (*start)(void* callable, std::stop_token token, Site site) = nullptr;
  void* callable = nullptr;
};

void start_timeout(TimedWork work, PromiseState& result, PassOutcome pass, Duration limit,
                   const std::stop_token& stop, Site site);

template <class T>
Promise<T> limit_time(TimedWork work, Delay limit, const std::stop_token& stop, Site site) {
  auto result = Access::make<Promise<T>>(new StateOf<T>);
  start_timeout(std::move(work), Access::state(result), pass_outcome<T>, limit.length(), stop,
                site);
  return result;
}

}  // namespace detail

/// Settles as `promise` does, or rejects with `std::errc::timed_out` after `limit`. The work behind
/// `promise` goes on, unless it is a read or an accept that nobody else waits for.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
detail::PromiseFrom<T, P> with_timeout(P&& promise, Delay limit, const std::stop_token& stop = {},
                                       Site site = Site::current()) {
  const Promise<T> own = std::forward<P>(promise);
  return detail::limit_time<T>({detail::Handle<detail::PromiseState>(&detail::Access::state(own))},
                               limit, stop, site);
}

/// Calls `start` with a token, which is stopped after `limit` or on `stop`. It then waits for the
/// work to end, and rejects with `std::errc::timed_out` or `operation_canceled`; but a value that
/// the work still gives is delivered, and a failure of its own is nested in the error.
///
/// Coroutines and handlers that are left a second after the stop are destroyed. A CPU job that is
/// running is waited for however long it takes, because it may borrow from the caller.
///
/// If the work fails in time, the rest of it is stopped in the same way. If it succeeds, its CPU
/// jobs are waited for, and anything else goes on as the caller's own. Calls nested more than 4,096
/// deep throw `std::length_error`.
template <std::invocable<std::stop_token> F,
          class T = detail::Unwrapped<std::invoke_result_t<F, std::stop_token>>>
detail::PromiseFrom<T, F> with_timeout(F&& start, Delay limit, const std::stop_token& stop = {},
                                       Site site = Site::current()) {
  using Callable = std::decay_t<F>;
  Callable own(std::forward<F>(start));
  const auto call = [](void* callable, std::stop_token token, Site origin) {
    const Promise<T> work = spawn([kept = std::move(*static_cast<Callable*>(callable)),
                                   token = std::move(token)]() mutable { return kept(token); },
                                  origin);
    return detail::Handle<detail::PromiseState>(&detail::Access::state(work));
  };
  return detail::limit_time<T>({.start = call, .callable = &own}, limit, stop, site);
}

}  // namespace tickloop
