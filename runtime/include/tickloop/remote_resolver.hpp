// A promise that any thread can settle.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {

/// What the copies of a `RemoteResolver` share.
class RemotePromise;

/// A value or a reason on its way to the loop.
class RemoteOutcome {
 public:
  virtual ~RemoteOutcome() = default;
  virtual void settle(PromiseState& promise) noexcept = 0;
};

std::shared_ptr<RemotePromise> make_remote_promise(PromiseState& promise, Site site);
/// Any thread. Only the first call for one promise counts.
void settle_remotely(RemotePromise* promise, std::unique_ptr<RemoteOutcome> outcome);

}  // namespace detail

template <class T>
struct RemoteDeferred;

/// Safe on any thread. Copies share one promise, and the first `resolve` or `reject` wins; the
/// promise then settles in a posted task. It keeps `run()` going until then, or until its last copy
/// is gone, which rejects the promise with a `std::future_error` of `broken_promise`. It may
/// outlive its loop.
template <class T>
class RemoteResolver {
 public:
  RemoteResolver() = default;

  void resolve(detail::Stored<T> value) const {
    settle([value = std::move(value)](detail::StateOf<T>& state) mutable {
      state.fulfil(std::move(value));
    });
  }

  void resolve() const
    requires std::is_void_v<T>
  {
    resolve(std::monostate{});
  }

  template <class E>
  void reject(E&& error) const {
    settle([reason = detail::to_reason(std::forward<E>(error))](detail::PromiseState& state) {
      state.reject(reason);
    });
  }

 private:
  template <class U>
  friend RemoteDeferred<U> with_remote_resolver(Site site);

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

template <class T>
struct RemoteDeferred {
  Promise<T> promise;
  RemoteResolver<T> resolver;
};

/// Loop thread. `auto [promise, resolver] = with_remote_resolver<T>();`
template <class T = void>
[[nodiscard]] RemoteDeferred<T> with_remote_resolver(Site site = Site::current()) {
  Deferred<T> local = with_resolvers<T>();
  RemoteDeferred<T> made{local.promise};
  made.resolver.shared_ = detail::make_remote_promise(detail::Access::state(local.promise), site);
  return made;
}

}  // namespace tickloop
