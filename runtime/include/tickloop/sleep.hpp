// Promises of time, on the calling thread's loop. They use native timers, so nothing is clamped.
#pragma once

#include <stop_token>
#include <utility>

#include "tickloop/promise.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

namespace detail {

/// Runs `microtask` in a task, unless its owner ends first. Until then a stop claims `result`, and
/// rejects it.
void post_owned(Microtask& microtask, Priority priority, PromiseState& result,
                const std::stop_token& stop);

}  // namespace detail

// On a stop, each of these rejects with `std::errc::operation_canceled`.

[[nodiscard]] Promise<void> sleep_for(Delay delay, const std::stop_token& stop = {},
                                      Site site = Site::current());
[[nodiscard]] Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// Fulfils in a later task, so that timers, I/O and other tasks can run first.
[[nodiscard]] Promise<void> yield(const std::stop_token& stop = {}, Site site = Site::current());

/// `scheduler.postTask`: runs `task` at `priority`, and gives a promise of its result. A stop
/// counts only before the task begins.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
detail::PromiseFrom<T, F> post_task(F&& task, Priority priority = Priority::user_visible,
                                    const std::stop_token& stop = {}, Site site = Site::current()) {
  Deferred<T> result = with_resolvers<T>();
  auto run = [resolver = std::move(result.resolver), task = std::forward<F>(task), site]() mutable {
    if (!detail::Access::state(resolver).claim()) return;
    try {
      detail::resolve_with_call(detail::Access::state(resolver), site, task);
    } catch (...) {
      detail::Access::state(resolver).reject(std::current_exception());
    }
  };
  detail::post_owned(*new detail::CallableMicrotask<decltype(run)>(site, std::move(run)), priority,
                     detail::Access::state(result.promise), stop);
  return std::move(result.promise);
}

template <class F>
auto post_task(F&& task, const std::stop_token& stop, Site site = Site::current()) {
  return post_task(std::forward<F>(task), Priority::user_visible, stop, site);
}

}  // namespace tickloop
