// How `post_task` runs its task and settles its promise. Loop thread only.
#pragma once

#include <stop_token>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

struct TaskOptions;

namespace detail {

/// Runs `microtask` in a task. If it is cancelled before that, `result` rejects.
void post_owned(Microtask& microtask, TaskOptions options, PromiseState& result,
                const std::stop_token& stop);

/// Runs `microtask`, which settles `result`, once the checkpoint of the running task is over, and
/// before any other task.
void settle_after_checkpoint(Microtask& microtask, PromiseState& result);

/// As in Chromium, the microtasks of `task` run before its promise is settled.
template <class T, class F>
void run_posted(F& task, StateOf<T>& result, Site site) {
  const auto then = [&](auto step) {
    settle_after_checkpoint(*new CallableMicrotask<decltype(step)>(site, std::move(step)), result);
  };
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      task();
      then([&result] { result.fulfil(); });
    } else {
      auto value = call_once(site, task);
      if constexpr (IsPromise<decltype(value)>) Access::state(value).mark_handled();
      then([&result, site, value = std::move(value)]() mutable {
        resolve_with(result, std::move(value), site);
      });
    }
  } catch (...) {
    then([&result, reason = std::current_exception()] { result.reject(reason); });
  }
}

}  // namespace detail
}  // namespace tickloop
