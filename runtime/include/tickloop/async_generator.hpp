// JavaScript's async generators, with every microtask hop kept. Loop thread only.
#pragma once

#include <concepts>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/generator_frame.hpp"

namespace tickloop {

/// The return type of a coroutine that may `co_await`, and `co_yield` values or promises of them.
/// It runs only while a `next` waits.
///
/// It owns its coroutine, and all that this starts, as a `Scope` does. Destroying it runs their
/// destructors, and cancels a `next` that waits.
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

  /// Gives the next value, or rejects with what the coroutine throws. After its end, this gives an
  /// empty optional. If the wait is cancelled or loses a choice, the value is kept for the next.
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
