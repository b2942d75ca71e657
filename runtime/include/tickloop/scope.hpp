// A group of coroutines and operations that end together. Loop thread only.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/options.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/semaphore.hpp"

namespace tickloop {

/// With either of these set, a scope that is cancelled starts nothing more.
struct ScopeOptions {
  /// How many of the spawned callables may be under way at once. The others start in their order.
  std::size_t limit = unlimited;
  /// The first failure cancels the scope, and `join` and `close` reject with it. Later ones count
  /// as handled. If nobody has got it when the scope is destroyed, it is reported as unhandled.
  bool fail_fast = false;
};

/// A scope owns the coroutines, promise handlers and waits that its work starts, directly or not.
/// Callbacks that are given to the loop, and writes, are not the scope's.
///
/// Work that the scope has cancelled may reject with `operation_canceled` without that counting as
/// unhandled. Any other rejection is for the holder of its promise to handle, as ever.
class Scope {
 public:
  /// A stop of `parent` cancels the scope.
  explicit Scope(const std::stop_token& parent = {});
  explicit Scope(ScopeOptions options, const std::stop_token& parent = {});
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  /// Cancels, blocks until no CPU job of the scope runs, and destroys what is left without resuming
  /// it, youngest first. Those outside who wait for it get `operation_canceled`. If the work itself
  /// destroys the scope, that coroutine and those that await it go when it has suspended.
  ~Scope();

  /// As `tickloop::spawn`. `callable` may take the scope's token, to pass to each of its waits.
  template <class F>
  auto spawn(F&& callable, Site site = Site::current()) {
    auto call = [full = detail::with_optional_arguments<std::stop_token>(std::forward<F>(callable)),
                 stop = token()]() mutable { return full(std::move(stop)); };
    using T = detail::Unwrapped<decltype(call())>;
    // The work may destroy the scope before it first waits.
    const std::shared_ptr<Shared> scope = shared_;
    const detail::EnteredOwner entered(&owner());
    if (std::optional<Permit> place = take_place())
      return detail::PromiseFrom<T, F>(
          start<T>(scope, std::move(call), std::move(*place), false, site));
    auto start_later = [scope, call = std::move(call), site](Permit place) mutable {
      throw_if_cancelled(*scope);
      return start<T>(scope, std::move(call), std::move(place), true, site);
    };
    Promise<T> promise = wait_for_place(site).then(std::move(start_later), site);
    track(scope, detail::Access::state(promise), Permit(), false, site);
    return detail::PromiseFrom<T, F>(std::move(promise));
  }

  [[nodiscard]] std::stop_token token() const noexcept;
  void cancel();
  /// Fulfils once all that was spawned has settled, also what is spawned meanwhile. Once the
  /// scope is cancelled it also waits for all else that the scope owns, and destroys the coroutines
  /// and handlers of that which are left after a second. A stop ends only the wait.
  [[nodiscard]] Promise<void> join(const std::stop_token& stop = {}, Site site = Site::current());
  /// `cancel`, then `join`.
  [[nodiscard]] Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current());

 private:
  struct Shared;
  class Member;

  detail::Owner& owner();
  /// Empty if new work must wait.
  std::optional<Permit> take_place();
  Promise<Permit> wait_for_place(Site site);
  static void throw_if_cancelled(const Shared& scope);
  /// Work that was `queued` has a second promise, which is the one that its user holds.
  static void track(std::shared_ptr<Shared> scope, detail::PromiseState& work, Permit place,
                    bool queued, Site site);

  template <class T, class F>
  static Promise<T> start(const std::shared_ptr<Shared>& scope, F call, Permit place, bool queued,
                          Site site) {
    Promise<T> promise = tickloop::spawn(std::move(call), site);
    track(scope, detail::Access::state(promise), std::move(place), queued, site);
    return promise;
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace tickloop
