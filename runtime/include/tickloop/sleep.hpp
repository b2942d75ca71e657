// Promises of time and of tasks, on the calling thread's loop.
#pragma once

#include <stop_token>
#include <utility>

#include "tickloop/promise.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

struct TaskOptions {
  Priority priority = Priority::user_visible;
  /// The task joins its queue after this long.
  Milliseconds delay{};
};

namespace detail {

/// Runs `microtask` in a task, unless its owner ends first. Until then a stop claims `result`, and
/// rejects it.
void post_owned(Microtask& microtask, TaskOptions options, PromiseState& result,
                const std::stop_token& stop);

/// Runs `microtask` once the checkpoint of the running task is over, and before any other task.
void continue_after_checkpoint(Microtask& microtask);

template <class F>
void after_checkpoint(Site site, F step) {
  continue_after_checkpoint(*new CallableMicrotask<F>(site, std::move(step)));
}

/// As in Chromium, the microtasks of `task` run before its promise is settled.
template <class T, class F>
void run_posted(F& task, const Resolver<T>& resolver, Site site) {
  StateOf<T>& result = Access::state(resolver);
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      task();
      after_checkpoint(site, [resolver, &result] { result.fulfil(); });
    } else {
      auto value = call_once(site, task);
      if constexpr (IsPromise<decltype(value)>) Access::state(value).mark_handled();
      after_checkpoint(site, [resolver, &result, site, value = std::move(value)]() mutable {
        resolve_with(result, std::move(value), site);
      });
    }
  } catch (...) {
    after_checkpoint(
        site, [resolver, &result, reason = std::current_exception()] { result.reject(reason); });
  }
}

}  // namespace detail

// On a stop, each of these rejects with `std::errc::operation_canceled`.

/// These two use native timers, so nothing is rounded or clamped.
[[nodiscard]] Promise<void> sleep_for(Delay delay, const std::stop_token& stop = {},
                                      Site site = Site::current());
[[nodiscard]] Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// `setTimeout` of Node's `timers/promises`: a timer that is in order with those of
/// `Loop::set_timeout`.
[[nodiscard]] Promise<void> set_timeout(Milliseconds delay, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// Fulfils in a later task, so that timers, I/O and other tasks can run first.
[[nodiscard]] Promise<void> yield(const std::stop_token& stop = {}, Site site = Site::current());

/// `scheduler.yield`: fulfils ahead of the other tasks of its priority, which is that of the
/// running task.
[[nodiscard]] Promise<void> scheduler_yield(const std::stop_token& stop = {},
                                            Site site = Site::current());
[[nodiscard]] Promise<void> scheduler_yield(Priority priority, const std::stop_token& stop = {},
                                            Site site = Site::current());

/// `scheduler.postTask`: runs `task`, and gives a promise of its result. A stop counts only before
/// the task begins.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
detail::PromiseFrom<T, F> post_task(F&& task, TaskOptions options = {},
                                    const std::stop_token& stop = {}, Site site = Site::current()) {
  Deferred<T> result = with_resolvers<T>();
  auto run = [resolver = std::move(result.resolver), task = std::forward<F>(task), site]() mutable {
    if (detail::Access::state(resolver).claim()) detail::run_posted(task, resolver, site);
  };
  detail::post_owned(*new detail::CallableMicrotask<decltype(run)>(site, std::move(run)), options,
                     detail::Access::state(result.promise), stop);
  return std::move(result.promise);
}

template <class F>
auto post_task(F&& task, Priority priority, const std::stop_token& stop = {},
               Site site = Site::current()) {
  return post_task(std::forward<F>(task), TaskOptions{priority}, stop, site);
}

template <class F>
auto post_task(F&& task, const std::stop_token& stop, Site site = Site::current()) {
  return post_task(std::forward<F>(task), TaskOptions(), stop, site);
}

}  // namespace tickloop
