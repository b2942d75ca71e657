// A promise that any thread can settle.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "tickloop/detail/port.hpp"
#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {

/// The loop's end of a remote resolver. It keeps the loop running, and itself alive, until it is
/// let go.
class Anchor : public Hold {
 public:
  virtual ~Anchor() = default;

  /// Loop thread.
  void moor(std::shared_ptr<Anchor> self, Site site);
  /// Any thread. The task is not refused unless the loop is gone.
  void post(TaskInit task) const;
  /// Any thread: the last resolver is gone, unused.
  void abandon(std::shared_ptr<Anchor> self) const noexcept;

  [[nodiscard]] std::string describe() const override { return "RemoteResolver"; }
  [[nodiscard]] bool has_outside_cause() const noexcept override { return true; }
  void end_with_loop() noexcept override;

  Producer<State> promise;

 private:
  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<Anchor> self_;
};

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
    settle([reason = detail::to_reason(std::forward<E>(error))](detail::State& state) {
      state.reject(reason);
    });
  }

 private:
  template <class U>
  friend RemoteDeferred<U> with_remote_resolver(Site site);

  struct Shared {
    std::shared_ptr<detail::Anchor> anchor = std::make_shared<detail::Anchor>();
    std::atomic<bool> claimed{false};

    ~Shared() {
      if (!claimed.load(std::memory_order_relaxed)) anchor->abandon(anchor);
    }
  };

  template <class F>
  void settle(F action) const {
    if (!shared_) detail::misuse("this RemoteResolver is empty or moved from");
    if (shared_->claimed.exchange(true, std::memory_order_relaxed)) return;
    try {
      const std::shared_ptr<detail::Anchor> anchor = shared_->anchor;
      anchor->post(detail::TaskInit([anchor, action = std::move(action)]() mutable {
        if (anchor->promise.get() != nullptr)
          action(static_cast<detail::StateOf<T>&>(*anchor->promise));
        anchor->end_with_loop();
      }));
    } catch (...) {
      shared_->claimed.store(false, std::memory_order_relaxed);
      throw;
    }
  }

  std::shared_ptr<Shared> shared_;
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
  made.resolver.shared_ = std::make_shared<typename RemoteResolver<T>::Shared>();
  const auto& anchor = made.resolver.shared_->anchor;
  anchor->promise = detail::Producer<detail::State>(&detail::Access::state(local.promise));
  anchor->moor(anchor, site);
  return made;
}

}  // namespace tickloop
