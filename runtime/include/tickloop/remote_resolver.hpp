// A promise that any thread can settle.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "tickloop/detail/sync/remote_promise.hpp"
#include "tickloop/promise.hpp"

namespace tickloop {

/// Safe on any thread. Copies share one promise, and the first `resolve` or `reject` wins; the
/// promise then settles in a posted task. A `RemoteResolver` keeps the loop alive until then, or
/// until its last copy is destroyed, which rejects the promise with a `std::future_error` of
/// `broken_promise`. It may outlive its loop.
template <class T>
class RemoteResolver {
 public:
  RemoteResolver() = default;

  /// Fulfils the promise with `value`.
  void resolve(detail::Stored<T> value) const {
    settle([value = std::move(value)](detail::StateOf<T>& state) mutable {
      state.fulfil(std::move(value));
    });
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
    settle([reason = detail::to_reason(std::forward<E>(error))](detail::PromiseState& state) {
      state.reject(reason);
    });
  }

 private:
  friend RemoteResolver detail::remote_resolver_of<T>(detail::StateOf<T>& promise,
                                                      detail::RemoteUse use, Site site);

  template <class F>
  void settle(F action) const {
    struct Outcome final : detail::RemoteOutcome {
      explicit Outcome(F&& given) : call(std::move(given)) {}
      void settle(detail::PromiseState& promise) noexcept override {
        call(static_cast<detail::StateOf<T>&>(promise));
      }

      F call;
    };
    detail::settle_remotely(shared_.get(), std::make_unique<Outcome>(std::move(action)));
  }

  std::shared_ptr<detail::RemotePromise> shared_;
};

/// A pending promise, and the resolver with which any thread can settle it.
template <class T>
struct RemoteDeferred {
  Promise<T> promise;
  RemoteResolver<T> resolver;
};

/// Call this on the loop's thread: `auto [promise, resolver] = with_remote_resolver<T>();`
template <class T = void>
[[nodiscard]] RemoteDeferred<T> with_remote_resolver(Site site = Site::current()) {
  Deferred<T> local = with_resolvers<T>();
  return {local.promise, detail::remote_resolver_of(detail::Access::state(local.promise),
                                                    detail::RemoteUse::resolver, site)};
}

}  // namespace tickloop
