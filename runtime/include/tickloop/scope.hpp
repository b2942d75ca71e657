// A group of coroutines and operations that end together. Loop thread only.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/detail/sync/scope_body.hpp"
#include "tickloop/options.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/semaphore.hpp"

namespace tickloop {

/// With either of these set, a scope that is cancelled starts nothing more.
struct ScopeOptions {
  /// How many of the spawned callables may be in progress at once. The others start in the order
  /// that they were spawned.
  std::size_t limit = unlimited;
  /// The first failure cancels the scope, and `join` and `close` reject with it. Later failures
  /// count as handled. If the first has not been delivered when the scope is destroyed, it is
  /// reported as unhandled.
  bool fail_fast = false;
};

/// A scope owns the coroutines, promise handlers, waits and jobs that its work starts, directly or
/// indirectly. It does not own writes, or callbacks that are scheduled on the loop. Unlike with
/// `with_scope`, cancelling the code that created the scope does not cancel the scope.
///
/// A cancellation never counts as unhandled in the cancelled work. Any other rejection must be
/// handled by the holder of its promise, as usual.
class Scope {
 public:
  /// A stop request on `parent` cancels the scope.
  explicit Scope(const std::stop_token& parent = {}, Site site = Site::current());
  explicit Scope(ScopeOptions options, const std::stop_token& parent = {},
                 Site site = Site::current());
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  /// Cancels, blocks until no CPU job of the scope runs, and destroys what is left without resuming
  /// it, newest first. Its promises reject with `operation_canceled`. If the work itself destroys
  /// the scope, that coroutine and the coroutines that await it are destroyed when it next
  /// suspends.
  ~Scope();

  /// Like `tickloop::spawn`, but the scope owns the work. `callable` may take the scope's token.
  /// Under a `limit` it may be called later, so it should capture by value whatever does not
  /// outlive the scope. If its work can never settle, because a resolver was destroyed, the promise
  /// rejects with `broken_promise`.
  template <class F, class T = detail::ValueWithToken<F>>
  PromiseFrom<T, F> spawn(F&& callable, Site site = Site::current()) {
    // The work may destroy this object, but its core lasts while it is entered.
    detail::ScopeCore& core = *core_;
    const detail::EnteredOwner entered(owner());
    auto call = detail::with_token_of(*entered.owner, std::forward<F>(callable));
    if (std::optional<Permit> place = take_place(core))
      return track(core, tickloop::spawn(std::move(call), site), std::move(*place), false, site);
    auto start_later = [&core, call = std::move(call), site](Permit place) mutable -> Promise<T> {
      if (detail::current_owner().cancelled()) return Promise<T>::reject(not_begun());
      return track(core, tickloop::spawn(std::move(call), site), std::move(place), true, site);
    };
    return track(core, wait_for_place(core, site).then(std::move(start_later), site), Permit(),
                 false, site);
  }

  /// Returns a token that is stopped when the scope is cancelled.
  [[nodiscard]] std::stop_token token() const noexcept;
  /// Stops the token, and rejects every wait of the scope's work with `operation_canceled`.
  void cancel();

  /// Fulfils once everything that was spawned has settled, including work that is spawned
  /// meanwhile. Once the scope is cancelled, it also waits for everything else that the scope owns.
  /// Rejects with `operation_canceled` if the work was cancelled by anything except the scope's own
  /// `cancel`. `stop` ends only the wait.
  [[nodiscard]] Promise<void> join(const std::stop_token& stop = {}, Site site = Site::current());
  /// Calls `cancel` and then `join`, but the scope's cancellation never makes it reject.
  [[nodiscard]] Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current());

 private:
  friend class detail::ScopedCall;

  detail::Owner& owner();
  /// Empty if new work must wait.
  static std::optional<Permit> take_place(detail::ScopeCore& core);
  static Promise<Permit> wait_for_place(detail::ScopeCore& core, Site site);
  static std::exception_ptr not_begun() noexcept;
  /// Work that was `queued` has a second promise, which is the one that its user holds.
  static void add_member(detail::ScopeCore& core, detail::PromiseState& work, Permit place,
                         bool queued, Site site);

  template <class P>
  static Promise<typename P::value_type> track(detail::ScopeCore& core, P work, Permit place,
                                               bool queued, Site site) {
    add_member(core, detail::Access::state(work), std::move(place), queued, site);
    return work;
  }

  /// It deletes itself once its work has been destroyed.
  detail::ScopeCore* core_;
};

/// Calls `body` with a fail-fast `Scope&` that is cancelled with the caller, and settles when
/// `body` and everything in the scope have ended, even if `body` throws. It rejects with the
/// first failure, or with `operation_canceled` if the caller was cancelled, and otherwise fulfils
/// with the value of `body`. The captures of `body` last until then, but its local variables do
/// not.
template <class F, class T = detail::Unwrapped<std::invoke_result_t<std::decay_t<F>&, Scope&>>>
[[nodiscard]] PromiseFrom<T, F> with_scope(F&& body, ScopeOptions options = {},
                                           Site site = Site::current()) {
  struct Body final : detail::ScopeBody {
    explicit Body(F&& given) : callable(std::forward<F>(given)) {}
    detail::Handle<detail::PromiseState> start(Scope& scope, Site origin) override {
      const Promise<T> work = spawn([&] { return callable(scope); }, origin);
      return detail::Handle<detail::PromiseState>(&detail::Access::state(work));
    }
    std::decay_t<F> callable;
  };
  Promise<T> result = detail::new_promise<T>();
  detail::start_scope(std::make_unique<Body>(std::forward<F>(body)), options,
                      detail::Access::state(result), detail::pass_outcome<T>, std::is_void_v<T>,
                      site);
  return result;
}

}  // namespace tickloop
