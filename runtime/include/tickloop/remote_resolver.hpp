// A promise that any thread can settle.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

template <class T>
class RemoteResolver;

namespace detail {

/// What the copies of a `RemoteResolver` share.
class RemotePromise;

/// A value or a reason on its way to the loop.
class RemoteOutcome {
 public:
  virtual ~RemoteOutcome() = default;
  virtual void settle(PromiseState& promise) noexcept = 0;
};

/// How the promise is described in lists of waiters and in error messages.
enum class RemoteUse : std::uint8_t { resolver, call, channel_send };

std::shared_ptr<RemotePromise> make_remote_promise(PromiseState& promise, RemoteUse use, Site site);
/// Any thread. Only the first call for one promise counts.
void settle_remotely(RemotePromise* promise, std::unique_ptr<RemoteOutcome> outcome);

template <class T>
RemoteResolver<T> remote_resolver_of(StateOf<T>& promise, RemoteUse use, Site site) {
  RemoteResolver<T> resolver;
  resolver.shared_ = make_remote_promise(promise, use, site);
  return resolver;
}

}  // namespace detail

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
