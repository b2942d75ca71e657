// Promises of time, on the calling thread's loop. They use native timers, so nothing is clamped.
#pragma once

#include <array>
#include <concepts>
#include <stop_token>
#include <utility>

#include "tickloop/detail/combination.hpp"
#include "tickloop/detail/task.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

namespace detail {

/// A promise that rejects with `std::errc::timed_out` or on a stop, unless this is destroyed first.
class Timeout {
 public:
  Timeout(Duration limit, const std::stop_token& stop, Site site);
  Timeout(Timeout&& other) noexcept
      : expiry_(std::move(other.expiry_)), timer_(std::exchange(other.timer_, {})) {}
  ~Timeout();

  [[nodiscard]] State& state() const { return Access::state(expiry_); }

 private:
  Promise<void> expiry_;
  TimerId timer_;
};

template <class T>
Promise<T> race_timeout(Promise<T> work, Duration limit, const std::stop_token& stop,
                        std::stop_source cancel_work, Site site) {
  Timeout timeout(limit, stop, site);
  const std::array<State*, 2> sources{&Access::state(work), &timeout.state()};
  auto finish = [timeout = std::move(timeout), cancel_work = std::move(cancel_work)](
                    Inputs inputs, const auto* decider, StateOf<T>& result) {
    if (decider == inputs.data()) {
      pass_on(decider->template as<T>(), result);
    } else {
      cancel_work.request_stop();
      result.reject(timeout.state().reason());
    }
  };
  return combine<T>(Decider::either, sources, site, std::move(finish));
}

void post_even_if_closed(Priority priority, TaskInit task, Site site);

}  // namespace detail

// On a stop, each of these rejects with `std::errc::operation_canceled`.

[[nodiscard]] Promise<void> sleep_for(Delay delay, const std::stop_token& stop = {},
                                      Site site = Site::current());
[[nodiscard]] Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop = {},
                                        Site site = Site::current());

/// Fulfils in a later task, so that timers, I/O and other tasks can run first.
[[nodiscard]] Promise<void> yield(const std::stop_token& stop = {}, Site site = Site::current());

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

/// Settles as `promise` does, or rejects with `std::errc::timed_out` after `limit`. The work behind
/// `promise` goes on.
template <detail::IsPromise P, class T = detail::Unwrapped<P>>
detail::PromiseFrom<T, P> with_timeout(P&& promise, Delay limit, const std::stop_token& stop = {},
                                       Site site = Site::current()) {
  return detail::race_timeout<T>(std::forward<P>(promise), limit.length(), stop,
                                 std::stop_source(std::nostopstate), site);
}

/// Calls `start` with a token, which is stopped if its promise is given up on.
template <std::invocable<std::stop_token> F,
          class T = detail::Unwrapped<std::invoke_result_t<F, std::stop_token>>>
detail::PromiseFrom<T, F> with_timeout(F&& start, Delay limit, const std::stop_token& stop = {},
                                       Site site = Site::current()) {
  const std::stop_source work;
  auto call = [start = std::forward<F>(start), token = work.get_token()]() mutable {
    return start(token);
  };
  return detail::race_timeout<T>(spawn(std::move(call), site), limit.length(), stop, work, site);
}

}  // namespace tickloop
