// Promises of time, on the calling thread's loop. They use native timers, so nothing is clamped.
#pragma once

#include <array>
#include <utility>

#include "tickloop/detail/combination.hpp"
#include "tickloop/detail/task.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

namespace detail {

/// A promise that rejects with `std::errc::timed_out`, unless this is destroyed first.
class Timeout {
 public:
  Timeout(Duration limit, Site site);
  Timeout(Timeout&& other) noexcept
      : expiry_(std::move(other.expiry_)), timer_(std::exchange(other.timer_, {})) {}
  ~Timeout();

  [[nodiscard]] State& state() const { return Access::state(expiry_); }

 private:
  Promise<void> expiry_;
  TimerId timer_;
};

void post_even_if_closed(Priority priority, TaskInit task, Site site);

}  // namespace detail

[[nodiscard]] Promise<void> sleep_for(Delay delay, Site site = Site::current());
[[nodiscard]] Promise<void> sleep_until(TimePoint deadline, Site site = Site::current());

/// Fulfils in a later task, so that timers, I/O and other tasks can run first.
[[nodiscard]] Promise<void> yield(Site site = Site::current());

/// `scheduler.postTask`: runs `task` at `priority`, and gives a promise of its result.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
detail::PromiseFrom<T, F> post_task(F&& task, Priority priority = Priority::user_visible,
                                    Site site = Site::current()) {
  Deferred<T> result = with_resolvers<T>();
  auto run = [resolver = std::move(result.resolver), task = std::forward<F>(task), site]() mutable {
    try {
      detail::resolve_with_call(detail::Access::state(resolver), site, task);
    } catch (...) {
      resolver.reject(std::current_exception());
    }
  };
  detail::post_even_if_closed(priority, detail::TaskInit(std::move(run)), site);
  return std::move(result.promise);
}

/// Settles as `promise` does, or rejects with `std::errc::timed_out` after `limit`.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
detail::PromiseFrom<T, P> with_timeout(P&& promise, Delay limit, Site site = Site::current()) {
  const Promise<T> work = std::forward<P>(promise);
  detail::Timeout timeout(limit.length(), site);
  const std::array<detail::State*, 2> sources{&detail::Access::state(work), &timeout.state()};
  auto finish = [timeout = std::move(timeout)](detail::Inputs inputs, const auto* decider,
                                               detail::StateOf<T>& result) {
    if (decider == inputs.data()) {
      detail::pass_on(decider->template as<T>(), result);
    } else {
      result.reject(timeout.state().reason());
    }
  };
  return detail::combine<T>(detail::Decider::either, sources, site, std::move(finish));
}

}  // namespace tickloop
