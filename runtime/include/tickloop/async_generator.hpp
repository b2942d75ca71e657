// JavaScript's async generators, where each step takes as many microtasks as in JavaScript. Loop
// thread only.
#pragma once

#include <concepts>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/generator_frame.hpp"

namespace tickloop {

/// The return type of a coroutine that may `co_await`, and `co_yield` values or promises of them.
/// The coroutine runs only while a `next` is pending.
///
/// The generator owns its coroutine, and everything that the coroutine starts, as a `Scope` does.
/// Destroying the generator runs their destructors, and cancels a pending `next`.
template <class T>
class [[nodiscard]] AsyncGenerator {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming): the language names it
  class promise_type : public detail::GeneratorFrame {
   public:
    promise_type() : GeneratorFrame(detail::give_end<T>) {}

    AsyncGenerator get_return_object() noexcept {
      return AsyncGenerator(start(std::coroutine_handle<promise_type>::from_promise(*this)));
    }

    template <class V = T>
      requires detail::IsPromise<V> || std::convertible_to<V, T>
    detail::YieldAwaiter<T> yield_value(V&& value) {
      static_assert(!detail::risky<V>,
                    "GCC 12 destroys a temporary lambda or aggregate twice inside co_yield. Yield "
                    "a named value, or a named promise: `auto item = "
                    "tl::Promise<T>::resolve(std::move(value)); co_yield item;`");
      const Promise<T> operand = Promise<T>::resolve(std::forward<V>(value));
      return {detail::Access::state(operand), detail::IsPromise<V>};
    }
  };

  /// An empty handle, to be assigned later.
  AsyncGenerator() = default;

  /// Returns the next value, or rejects with the coroutine's exception. After the coroutine has
  /// ended, returns an empty optional. If the wait is cancelled or loses a choice, the value is
  /// kept for the next call.
  [[nodiscard]] Promise<std::optional<T>> next(const std::stop_token& stop = {},
                                               Site site = Site::current()) const {
    auto promise = detail::new_promise<std::optional<T>>();
    generator_.next(detail::Access::state(promise), stop, site);
    return promise;
  }

 private:
  explicit AsyncGenerator(detail::AnyGenerator generator) noexcept
      : generator_(std::move(generator)) {}

  detail::AnyGenerator generator_;
};

}  // namespace tickloop
