// The state behind a `RemoteResolver`.
#pragma once

#include <cstdint>
#include <memory>

#include "tickloop/promise.hpp"

namespace tickloop {

template <class T>
class RemoteResolver;

namespace detail {

/// State shared by the copies of a `RemoteResolver`.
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
}  // namespace tickloop
