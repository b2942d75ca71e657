// Helpers for the inline functions of `Loop`.
#pragma once

#include <utility>

#include "tickloop/callbacks.hpp"
#include "tickloop/detail/promise/invoke.hpp"

namespace tickloop {

class Loop;

namespace detail {

LoopParts& parts_of(const Loop& loop);

// The arguments of the frame or idle callback that is running.
TimePoint frame_time();
IdleDeadline idle_deadline();

/// Wraps a callback as a task. Its argument is fetched from `Argument()` when the task runs.
template <auto Argument, class F>
auto bind_late(F&& callback, Site site) {
  return [site, full = with_optional_arguments<decltype(Argument())>(std::forward<F>(
                    callback))]() mutable { static_cast<void>(call_once(site, full, Argument())); };
}

}  // namespace detail
}  // namespace tickloop
