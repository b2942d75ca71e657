// A group of coroutines and operations that end together. Loop thread only.
#pragma once

#include <memory>
#include <stop_token>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

/// A scope owns the coroutines, promise handlers and waits that its work starts, directly or not.
/// Callbacks that are given to the loop, and writes, are not the scope's.
///
/// Work that the scope has cancelled may reject with `operation_canceled` without that counting as
/// unhandled. Any other rejection is for the holder of its promise to handle, as ever.
class Scope {
 public:
  /// A stop of `parent` cancels the scope.
  explicit Scope(const std::stop_token& parent = {});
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
    Promise<T> promise = tickloop::spawn(std::move(call), site);
    track(scope, detail::Access::state(promise), site);
    return detail::PromiseFrom<T, F>(std::move(promise));
  }

  [[nodiscard]] std::stop_token token() const noexcept;
  void cancel();
  /// Fulfils once all that was spawned has settled, also what is spawned meanwhile. Once the
  /// scope is cancelled it also waits for all else that the scope owns, and destroys the coroutines
  /// and handlers of that which are left after a second.
  [[nodiscard]] Promise<void> join();
  /// `cancel`, then `join`.
  [[nodiscard]] Promise<void> close();

 private:
  struct Shared;
  class Member;

  detail::Owner& owner();
  static void track(std::shared_ptr<Shared> scope, detail::PromiseState& work, Site site);

  std::shared_ptr<Shared> shared_;
};

}  // namespace tickloop
