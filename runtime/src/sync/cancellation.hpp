// How a `std::stop_token` ends a wait. Loop thread only, though the stop may come from any thread.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/descriptor.hpp"
#include "promise/owner.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

struct Core;

template <class Describe>
std::exception_ptr cancellation_of(const Describe& describe) noexcept {
  if (current_context != nullptr && current_context->destroying_work)
    return current_context->unwanted;
  return failure_of(ECANCELED, describe);
}

bool is_cancellation(const std::exception_ptr& reason) noexcept;

/// What a wait gives if its token is stopped before it starts.
template <class T, class Describe>
[[gnu::noinline]] Promise<T> cancelled_at_once(const Describe& describe) {
  return Promise<T>::reject(cancellation_of(describe));
}

/// A wait whose `cancel` is called on a stop: at once on the loop's thread, and in a task from any
/// other. So before it takes or starts anything, it asks `stop_requested`.
class CancellableWait : public OwnedWait {
 public:
  /// Any thread.
  bool stop_requested() const noexcept { return token_.stop_requested(); }

 protected:
  ~CancellableWait() { stop_listening(); }

  /// Never calls `cancel` itself.
  void listen(const std::stop_token& token, Site site) noexcept {
    if (token.stop_possible()) listen_to(token, site);
  }
  /// Neither the token nor an owner cancels this afterwards.
  void stop_listening() noexcept {
    callback_.reset();  // Waits for a call that is under way on another thread.
    if (self_for_task_) *std::exchange(self_for_task_, nullptr) = nullptr;
    leave_owner();
  }

  /// The token has been stopped. If that was on another thread, it was some time ago.
  virtual void on_stop() noexcept { cancel(); }

 private:
  struct OnStop {
    CancellableWait* wait;
    Core* loop;
    Site site;

    void operator()() const noexcept;
  };

  void listen_to(const std::stop_token& token, Site site) noexcept;

  std::stop_token token_;
  std::optional<std::stop_callback<OnStop>> callback_;
  /// Lets the task from another thread find out that this is gone.
  std::shared_ptr<CancellableWait*> self_for_task_;
  bool listening_ = false;
};

/// Cancels a promise from outside, and lives until that has settled.
template <class Describe, class Undo>
class Canceller final : public Microtask, CancellableWait, public OnLoopHeap {
 public:
  Canceller(PromiseState& wait, const std::stop_token& token, Describe describe, Undo undo,
            Site origin)
      : Microtask(origin), wait_(&wait), describe_(std::move(describe)), undo_(std::move(undo)) {
    wait.observe(*this);
    join_current_owner(false);
    listen(token, origin);
  }

  const char* describe() const noexcept override { return nullptr; }
  void run() override { delete this; }
  void drop() noexcept override { delete this; }

 private:
  void cancel() noexcept override {
    const Producer<PromiseState> keep(wait_.get());  // `undo` may drop the last resolver.
    if (wait_->pending() && undo_()) wait_->reject(cancellation_of(describe_));
  }

  Handle<PromiseState> wait_;
  Describe describe_;
  Undo undo_;
};

/// If a stop is requested, or the current owner ends, while `wait` is pending, calls `undo`,
/// and rejects it with `operation_canceled` unless that says it is too late. If there is no memory
/// to listen with, does the same at once with `std::bad_alloc`.
template <class Describe, class Undo>
void cancel_on(const std::stop_token& token, PromiseState& wait, Describe describe,
               const Undo& undo, Site site) {
  if (!token.stop_possible() && current_context->owner == nullptr) [[likely]]
    return;
  try {
    if (wait.pending()) new Canceller(wait, token, std::move(describe), undo, site);
  } catch (const std::bad_alloc&) {
    const Producer<PromiseState> keep(&wait);
    if (undo()) wait.reject(std::current_exception());
  }
}

/// For a wait with nothing to undo.
template <class Describe>
void cancel_on(const std::stop_token& token, PromiseState& wait, Describe describe, Site site) {
  cancel_on(token, wait, std::move(describe), [] { return true; }, site);
}

}  // namespace tickloop::detail
