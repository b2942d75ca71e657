// A value that follows asynchronous work, as with Node's `AsyncLocalStorage`. Any thread.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

/// Carries a value, such as a request's id, from `run` into the coroutines, promise handlers,
/// microtasks, timers, posts, watches and jobs that are started there, and into everything that
/// they start.
///
/// The value is destroyed after the last of that work. A job or a post to another loop reads it on
/// another thread, and such a post may also destroy it there.
template <class T>
class Local {
 public:
  Local() = default;
  Local(const Local&) = delete;
  Local& operator=(const Local&) = delete;

  /// Calls `callable` with `value` set, and returns its result. If it is a coroutine, it is kept
  /// alive until its promise settles.
  template <class F, class Result = std::decay_t<std::invoke_result_t<std::decay_t<F>&>>>
  std::conditional_t<detail::IsPromise<Result>, PromiseFrom<detail::Unwrapped<Result>, F>, Result>
  run(T value, F&& callable, Site site = Site::current()) const {
    const detail::EnteredLocals entered(
        detail::Locals::with(key_, std::make_shared<const T>(std::move(value))));
    if constexpr (detail::IsPromise<Result>) {
      std::decay_t<F> own(std::forward<F>(callable));
      return detail::call_once(site, own);
    } else {
      return callable();
    }
  }

  /// Returns the value of the innermost `run` that led to the running code, or null.
  [[nodiscard]] const T* get() const noexcept {
    return static_cast<const T*>(detail::Locals::find(key_));
  }

 private:
  std::uint64_t key_ = detail::Locals::new_key();
};

}  // namespace tickloop
