// JavaScript's promises, where each step takes as many microtasks as in JavaScript. Loop thread
// only: a promise is created, copied, settled and destroyed on the thread of its loop.
//
// In a signature, read `PromiseFrom<T, ...>` as `Promise<T>`. The two differ only on GCC 12.
#pragma once

#include <exception>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "tickloop/detail/promise/coroutine.hpp"
#include "tickloop/detail/promise/gcc12.hpp"
#include "tickloop/detail/promise/reactions.hpp"

namespace tickloop {

/// Settles one promise. Copies share it, and the first `resolve` or `reject` wins. If the last copy
/// is destroyed without settling the promise, the coroutines and handlers that wait on the promise
/// are destroyed.
template <class T>
class Resolver {
 public:
  Resolver() = default;

  /// Fulfils the promise with `value`, or adopts the outcome of `value` if that is a promise.
  template <class V = detail::Stored<T>>
    requires detail::IsPromise<V> || std::is_convertible_v<V, detail::Stored<T>>
  void resolve(V&& value, Site site = Site::current()) const {
    auto& state = state_.checked();
    if (!state.claim()) return;
    // The promise's waiters are not affected when the work that called `resolve` is cancelled or
    // destroyed.
    std::optional<detail::EnteredOwner> unowned;
    if (detail::IsPromise<V> && detail::current_context != nullptr)
      unowned.emplace(detail::top_owner());
    detail::resolve_with(state, std::forward<V>(value), site);
  }

  /// Fulfils a `Promise<void>`.
  void resolve() const
    requires std::is_void_v<T>
  {
    resolve(std::monostate{});
  }

  /// Rejects the promise. `error` is a `std::exception_ptr`, or any object that can be thrown.
  template <class E>
  void reject(E&& error) const {
    std::exception_ptr reason = detail::to_reason(std::forward<E>(error));
    auto& state = state_.checked();
    if (state.claim()) state.reject(std::move(reason));
  }

 private:
  friend struct detail::Access;
  Resolver(detail::Access /*key*/, detail::StateOf<T>* state) noexcept : state_(state) {}

  detail::Producer<detail::StateOf<T>> state_;
};

/// A value that will be available later, and the return type of a coroutine. The work starts
/// immediately, and copies share one outcome.
///
/// A consumer that holds the last handle gets the value by move, and any other gets a copy. The
/// second consumer of a move-only value gets `std::logic_error`.
///
/// A handler may leave out its argument, return a promise, or be a coroutine.
template <class T = void>
class Promise : public detail::PromiseTag {
 public:
  using value_type = T;
  using promise_type = detail::Coroutine<T>;

  /// An empty handle, to be assigned later.
  Promise() = default;

  /// Calls `executor` at once with a `Resolver<T>`. If it throws, the promise is rejected.
  template <class F>
    requires(!detail::IsPromise<F> && !detail::risky<F> && std::is_invocable_v<F&, Resolver<T>>)
  explicit Promise(F&& executor, Site site = Site::current()) {
    execute(std::forward<F>(executor), site);
  }

  template <class F>
    requires(!detail::IsPromise<F> && detail::risky<F> && std::is_invocable_v<F&, Resolver<T>>)
  explicit Promise(F&& executor, Site site = Site::current(),
                   detail::NotInsideAwait /*guard*/ = {""}) {
    execute(std::forward<F>(executor), site);
  }

  /// Returns a promise that is fulfilled with `value`.
  template <class V = detail::Stored<T>>
    requires(!detail::IsPromise<V> && std::is_convertible_v<V, detail::Stored<T>>)
  static PromiseFrom<T, V> resolve(V&& value) {
    Promise promise = make();
    promise.state_->fulfil(std::forward<V>(value));
    return promise;
  }

  /// Returns a fulfilled `Promise<void>`.
  static Promise resolve()
    requires std::is_void_v<T>
  {
    return resolve(std::monostate{});
  }

  /// As in JavaScript, resolving a promise returns that same promise.
  template <detail::IsPromise P>
  static PromiseFrom<T, P> resolve(P&& promise) {
    return Promise(std::forward<P>(promise));
  }

  /// Returns a rejected promise. `error` is a `std::exception_ptr`, or any object that can be
  /// thrown.
  template <class E>
  static PromiseFrom<T, E> reject(E&& error) {
    Promise promise = make();
    promise.state_->reject(detail::to_reason(std::forward<E>(error)));
    return promise;
  }

  /// Calls `handler` with the value, in a microtask, and returns a promise of its result.
  template <class F, class U = detail::HandlerValue<T, F>>
  PromiseFrom<U, F> then(F&& handler, Site site = Site::current()) const& {
    return chain<U, F>(
        site, detail::Then{detail::value_handler<T>(std::forward<F>(handler)), detail::PassOn{}});
  }

  /// The same, but passes a rejection to `on_error` as a `std::exception_ptr`.
  template <class F, class G, class U = detail::RecoveredValue<detail::HandlerValue<T, F>, G>>
  PromiseFrom<U, F, G> then(F&& handler, G&& on_error, Site site = Site::current()) const& {
    constexpr bool fits = detail::Recovered<detail::HandlerValue<T, F>, G>::fits;
    static_assert(fits,
                  "an error handler must return the value type of the resulting promise, a promise "
                  "of that type, or nothing");
    return chain<U, F, G>(site, detail::Then{detail::value_handler<T>(std::forward<F>(handler)),
                                             detail::with_optional_arguments<std::exception_ptr>(
                                                 std::forward<G>(on_error))});
  }

  /// JavaScript's `catch`. If `handler` returns nothing, the result is a `Promise<void>`.
  template <class F, class U = detail::RecoveredValue<T, F>>
  PromiseFrom<U, F> catch_error(F&& handler, Site site = Site::current()) const& {
    constexpr bool fits = detail::Recovered<T, F>::fits;
    static_assert(fits,
                  "an error handler must return the value type of the resulting promise, a promise "
                  "of that type, or nothing");
    return chain<U, F>(
        site, detail::Then{detail::PassOn{}, detail::with_optional_arguments<std::exception_ptr>(
                                                 std::forward<F>(handler))});
  }

  /// Calls `handler` when the promise settles, waits for its promise if it returns one, and keeps
  /// the outcome.
  template <class F>
  PromiseFrom<T, F> finally(F&& handler, Site site = Site::current()) const& {
    return chain<T, F>(site, detail::Finally<Promise, std::decay_t<F>>{std::forward<F>(handler)});
  }

  /// These three return the promise's current state, without waiting.
  [[nodiscard]] bool settled() const { return started().settled(); }
  [[nodiscard]] bool fulfilled() const { return started().fulfilled(); }
  [[nodiscard]] bool rejected() const { return started().rejected(); }

  [[gnu::always_inline]] detail::Awaiter<T> operator co_await() const& {
    return detail::Awaiter<T>(Handle(&state_.checked()));
  }
  [[gnu::always_inline]] detail::Awaiter<T> operator co_await() && {
    static_cast<void>(state_.checked());
    return detail::Awaiter<T>(std::move(state_));
  }

 private:
  friend struct detail::Access;
  using Handle = detail::Handle<detail::StateOf<T>>;

  Promise(detail::Access /*key*/, detail::StateOf<T>* state) noexcept : state_(state) {}
  [[nodiscard]] detail::PromiseState& started() const {
    state_.checked().start_early();
    return *state_;
  }

  static Promise make() { return Promise(detail::Access{}, new detail::StateOf<T>); }

  template <class F>
  void execute(F&& executor, Site site) {
    state_ = Handle(new detail::StateOf<T>);
    const auto resolver = detail::Access::make<Resolver<T>>(state_.get());
    try {
      std::decay_t<F> own(std::forward<F>(executor));
      static_cast<void>(detail::call_once(site, own, Resolver<T>(resolver)));
    } catch (...) {
      resolver.reject(std::current_exception());
    }
  }

  template <class U, class... Handlers, class Step>
  PromiseFrom<U, Handlers...> chain(Site site, Step&& step) const {
    auto& source = state_.checked();
    return detail::react<Promise<U>>(source, site, std::forward<Step>(step));
  }

  Handle state_;
};

/// A pending promise, and the resolver that settles it.
template <class T>
struct Deferred {
  Promise<T> promise;
  Resolver<T> resolver;
};

/// JavaScript's `Promise.withResolvers`: `auto [promise, resolver] = with_resolvers<T>();`
template <class T = void>
[[nodiscard]] Deferred<T> with_resolvers() {
  auto* state = new detail::StateOf<T>;
  return {detail::Access::make<Promise<T>>(state), detail::Access::make<Resolver<T>>(state)};
}

/// Calls `callable` now, and keeps it alive until its promise settles: the safe form of
/// `(async () => { ... })()`. If the callable is not a coroutine, its result or exception settles
/// the returned promise.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&>>>
PromiseFrom<T, F> spawn(F&& callable, Site site = Site::current()) {
  std::decay_t<F> own(std::forward<F>(callable));
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<std::decay_t<F>&>>) {
      own();
      return Promise<T>::resolve();
    } else {
      return Promise<T>(Promise<T>::resolve(detail::call_once(site, own)));
    }
  } catch (...) {
    return Promise<T>::reject(std::current_exception());
  }
}

/// `co_await ready(value)` is JavaScript's `await value` for a value that is not a promise: the
/// coroutine goes to the back of the microtask queue. The result can only be awaited, which returns
/// `value`.
template <class T = std::monostate>
[[nodiscard]] detail::Ready<T> ready(T&& value = {}) {
  if constexpr (detail::risky<T>) {
    return Promise<T>::resolve(std::forward<T>(value));
  } else {
    return detail::ReadyAwaiter<std::decay_t<T>>(std::forward<T>(value));
  }
}

}  // namespace tickloop
