// Calls a user's callable so that, if it is a coroutine, its captures outlive the coroutine. Loop
// thread only.
#pragma once

#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tickloop/detail/promise/continuation.hpp"

namespace tickloop::detail {

/// Owns a callable and its arguments until the promise that it returned has settled.
template <class F, class... Args>
class CallableKeeper final : public Continuation, public OnLoopHeap {
 public:
  template <class G, class... A>
  CallableKeeper(Site origin, G&& callable, A&&... args)
      : Continuation(origin),
        callable_(std::forward<G>(callable)),
        args_(std::forward<A>(args)...) {}

  auto call() { return std::apply(callable_, std::move(args_)); }
  /// `birth` was taken before the call, so that the coroutine is destroyed before this keeper.
  void keep_until_settled(PromiseState& promise, Owner& owner, std::uint64_t birth) noexcept {
    source_ = Handle<PromiseState>(&promise);
    join(owner, birth);
    observe_source();
  }

  [[nodiscard]] const char* listed_as() const noexcept override { return nullptr; }
  void run() override {
    source_.reset();  // The next reaction may get the value by move.
    if (!owner()->cancelled() || owner()->admit(*this)) drop();
  }
  void drop() noexcept override {
    leave();
    delete this;
  }

 private:
  F callable_;
  std::tuple<Args...> args_;
};

/// Calls `callable`, which the caller will not use again. An lvalue argument stays a reference.
template <class F, class... Args>
auto call_once(Site site, F& callable, Args&&... args) {
  constexpr bool has_state = sizeof...(Args) != 0 || !(std::is_empty_v<F> || std::is_pointer_v<F>);
  if constexpr (IsPromise<std::invoke_result_t<F&, Args...>> && has_state) {
    auto keeper = std::make_unique<CallableKeeper<F, Args...>>(site, std::move(callable),
                                                               std::forward<Args>(args)...);
    const std::uint64_t birth = ++current_context->births;
    auto promise = keeper->call();
    if (PromiseState& state = Access::state(promise); !state.settled())
      keeper.release()->keep_until_settled(state, current_owner(), birth);
    return promise;
  } else {
    return std::invoke(callable, std::forward<Args>(args)...);
  }
}

/// Lets `callable` leave out the arguments `Args`, as a JavaScript function may.
template <class... Args, class F>
auto with_optional_arguments(F&& callable) {
  if constexpr (std::is_invocable_v<std::decay_t<F>&, Args...>) {
    return std::forward<F>(callable);
  } else {
    static_assert(std::is_invocable_v<std::decay_t<F>&>,
                  "this callback must take the value that it is given, or nothing. A handler of "
                  "errors is given a std::exception_ptr");
    return
        [callable = std::forward<F>(callable)](Args... /*unused*/) mutable { return callable(); };
  }
}

/// Wraps `callable` so that it takes no arguments. If it accepts a stop token, it gets `owner`'s.
template <class F>
auto with_token_of(Owner& owner, F&& callable) {
  if constexpr (std::is_invocable_v<std::decay_t<F>&, std::stop_token>) {
    return [kept = std::forward<F>(callable), token = owner.make_token()]() mutable {
      return kept(std::move(token));
    };
  } else {
    static_assert(std::is_invocable_v<std::decay_t<F>&>,
                  "this callable must take a std::stop_token, or nothing");
    return std::decay_t<F>(std::forward<F>(callable));
  }
}

/// Wraps `callable` so that it can be called many times, and the wrapper can be destroyed while one
/// of those calls is still suspended.
template <class... Args, class F>
auto repeatable(Site site, F&& callable) {
  auto full = with_optional_arguments<Args...>(std::forward<F>(callable));
  using Full = decltype(full);
  if constexpr (IsPromise<std::invoke_result_t<Full&, Args...>>) {
    return [site, shared = std::make_shared<Full>(std::move(full))](Args... args) {
      auto once = [shared](Args&&... kept) { return (*shared)(std::forward<Args>(kept)...); };
      call_once(site, once, std::forward<Args>(args)...);
    };
  } else {
    return full;
  }
}

/// Returns a `std::function` that calls `callable`, which may be move-only.
template <class... Args, class F>
std::function<void(Args...)> to_shared_function(Site site, F&& callable) {
  auto own = repeatable<Args...>(site, std::forward<F>(callable));
  return [shared = std::make_shared<decltype(own)>(std::move(own))](Args... args) {
    // The call may replace the function that holds `shared`.
    static_cast<void>((*decltype(shared)(shared))(std::forward<Args>(args)...));
  };
}

/// A microtask or a `next_tick` callback.
template <class F>
class CallableMicrotask final : public Microtask, public OnLoopHeap {
 public:
  template <class G>
  CallableMicrotask(Site origin, G&& callable)
      : Microtask(origin), callable_(std::forward<G>(callable)) {}

  void run() override {
    const std::unique_ptr<CallableMicrotask> self(this);
    static_cast<void>(call_once(site, callable_));
  }
  void drop() noexcept override { delete this; }

 private:
  F callable_;
};

}  // namespace tickloop::detail
