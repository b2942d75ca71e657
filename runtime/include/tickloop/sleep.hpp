// Sleeps, yields and tasks that return promises, on the calling thread's loop.
#pragma once

#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/posted_task.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

struct TaskOptions {
  Priority priority = Priority::user_visible;
  /// The task joins its queue after this long.
  Milliseconds delay{};
};

// When it is cancelled, each of these rejects with `std::errc::operation_canceled`.

/// Fulfils after `delay`. It uses a native timer, so the delay is not rounded or clamped.
[[nodiscard]] Promise<void> sleep_for(Delay delay, const std::stop_token& stop = {},
                                      Site site = Site::current());
/// The same, at `deadline`.
[[nodiscard]] Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// `setTimeout` of Node's `timers/promises`: a timer that is in order with those of
/// `Loop::set_timeout`.
[[nodiscard]] Promise<void> set_timeout(Milliseconds delay, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// Fulfils in a later task, so that timers, I/O and other tasks can run first.
[[nodiscard]] Promise<void> yield(const std::stop_token& stop = {}, Site site = Site::current());

/// `scheduler.yield`: fulfils ahead of the other tasks of its priority, which is that of the
/// `post_task` that led to the caller through awaits and microtasks, or else of the running task.
[[nodiscard]] Promise<void> scheduler_yield(const std::stop_token& stop = {},
                                            Site site = Site::current());
/// The same, at the given priority.
[[nodiscard]] Promise<void> scheduler_yield(Priority priority, const std::stop_token& stop = {},
                                            Site site = Site::current());

/// `scheduler.postTask`: runs `task`, and returns a promise of its result. A stop request has no
/// effect once the task has begun.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
PromiseFrom<T, F> post_task(F&& task, TaskOptions options = {}, const std::stop_token& stop = {},
                            Site site = Site::current()) {
  Promise<T> promise = detail::new_promise<T>();
  detail::StateOf<T>& result = detail::Access::state(promise);
  auto run = [&result, task = std::forward<F>(task), site]() mutable {
    detail::run_posted(task, result, site);
  };
  detail::post_owned(*new detail::CallableMicrotask<decltype(run)>(site, std::move(run)), options,
                     result, stop);
  return promise;
}

/// The same, with a priority and no delay.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
PromiseFrom<T, F> post_task(F&& task, Priority priority, const std::stop_token& stop = {},
                            Site site = Site::current()) {
  return post_task(std::forward<F>(task), TaskOptions{priority}, stop, site);
}

/// The same, with default options.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
PromiseFrom<T, F> post_task(F&& task, const std::stop_token& stop, Site site = Site::current()) {
  return post_task(std::forward<F>(task), TaskOptions(), stop, site);
}

}  // namespace tickloop
