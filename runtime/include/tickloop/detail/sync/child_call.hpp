// Runs a function under an owner of its own, for `with_timeout`, `shield` and `Sender::call`. Loop
// thread only.
#pragma once

#include <cstdint>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

enum class ChildKind : std::uint8_t { timeout, shield, remote_call };

/// A function that runs under an owner of its own.
struct ChildCall {
  ChildKind kind;
  Handle<PromiseState> (*start)(void* callable, Owner& owner, Site site);
  void* callable;
  PassOutcome pass;
  Duration limit;
};

void start_child(const ChildCall& call, PromiseState& result, const std::stop_token& stop,
                 Site site);
void limit_wait(PromiseState& promise, PromiseState& result, PassOutcome pass, Duration limit,
                const std::stop_token& stop, Site site);

template <class F, class T = ValueWithToken<F>>
Promise<T> call_as_child(ChildKind kind, F&& callable, Duration limit, const std::stop_token& stop,
                         Site site) {
  using Callable = std::decay_t<F>;
  Callable own(std::forward<F>(callable));
  const auto start = [](void* kept, Owner& owner, Site origin) {
    const Promise<T> work =
        spawn(with_token_of(owner, std::move(*static_cast<Callable*>(kept))), origin);
    return Handle<PromiseState>(&Access::state(work));
  };
  Promise<T> result = new_promise<T>();
  start_child({kind, start, &own, pass_outcome<T>, limit}, Access::state(result), stop, site);
  return result;
}

}  // namespace tickloop::detail
