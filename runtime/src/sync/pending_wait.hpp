// The base of every sleep, read, write, connect, file request and job. Loop thread only.
//
// A wait ends in one of two ways: it settles its promise, or `cancel` rejects the promise because
// the wait's token was stopped or its owner was cancelled or destroyed.
#pragma once

#include "promise/errors.hpp"
#include "promise/owner_tree.hpp"
#include "sync/stop_listener.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

/// A wait deletes itself when it ends, unless a derived class says otherwise.
class PendingWait : public Work, public StopListener {
 public:
  enum class Role : std::uint8_t {
    passive,  ///< Has no effect unless it is awaited.
    active,
    job,      ///< Runs on another thread, and may use variables of its owner's coroutines.
    unowned,  ///< Only its token cancels it.
  };

  explicit PendingWait(Site origin = {}) noexcept : Work(origin) {}
  virtual ~PendingWait() {
    try_unlink();
    if (owner() != nullptr) end_wait();
  }

  /// Returns text like "read from host:80", which begins errors and entries in lists of waiters.
  std::string describe() const override = 0;

  /// This may be true before `cancel` is called: a cancelled owner notifies its work in batches,
  /// and a stop from another thread reaches the token before the owner.
  bool is_cancelled() const noexcept {
    return stop_requested() || owner()->cancelled() ||
           (has_owners_token_ && owner()->token().stop_requested());
  }
  void cancel() noexcept override { fail(cancellation()); }
  void tear_down() noexcept override { cancel(); }
  void drop() noexcept override { cancel(); }
  void run() override { delete this; }

  PromiseState* promise() const noexcept final { return promise_.get(); }
  const char* listed_as() const noexcept override { return nullptr; }
  std::string keeps_loop_alive_as() const final { return keeps_loop_alive_ ? describe() : ""; }
  bool was_stopped_by_an_owner() const noexcept final {
    return has_owners_token_ && stop_requested();
  }

 protected:
  /// `result` may be null.
  void begin_wait(PromiseState* result, Role role, const std::stop_token& stop) noexcept;
  /// Removes the wait from its owner, and returns the promise. The wait cannot be cancelled
  /// afterwards.
  Producer<PromiseState> end_wait() noexcept;
  /// Sets whether the wait keeps the loop running. `end_wait` clears this.
  void keep_loop_alive(bool keeps = true) noexcept;

  virtual std::exception_ptr cancellation() const noexcept {
    return cancellation_of([this] { return describe(); }, owner());
  }
  /// Rejects the promise, and deletes this.
  void fail(std::exception_ptr reason) noexcept {
    promise_->reject(std::move(reason));
    delete this;
  }
  void on_stop() noexcept override {
    if (!owner()->cancelled()) cancel();
  }

 private:
  Producer<PromiseState> promise_;
  Role role_ = Role::passive;
  bool keeps_loop_alive_ = false;
  bool has_owners_token_ = false;
};

[[gnu::always_inline]] inline void PendingWait::begin_wait(PromiseState* result, Role role,
                                                           const std::stop_token& stop) noexcept {
  Owner& owner = role == Role::unowned ? current_context->owners->nobody : current_owner();
  role_ = role;
  role == Role::job ? join(owner, birth_of_a_job) : join(owner);
  if (role == Role::job) owner.add_jobs(1);
  if (role == Role::passive) ++owner.passive_count_;
  promise_ = Producer<PromiseState>(result);
  if (result != nullptr) result->set_maker(this);
  if (!stop.stop_possible()) return;
  // A copy of the owner's token would cost two atomic operations. Other threads may need one.
  if (role != Role::passive || stop != owner.token()) listen(stop, owner.token(), site);
  for (const Owner* each = &current_owner(); each != nullptr && !has_owners_token_;
       each = each->parent())
    has_owners_token_ = each->token() == stop;
}

[[gnu::always_inline]] inline Producer<PromiseState> PendingWait::end_wait() noexcept {
  Owner* const former = owner();
  if (former == nullptr) return {};
  stop_listening();
  if (keeps_loop_alive_) keep_loop_alive(false);
  if (role_ == Role::passive) --former->passive_count_;
  if (role_ == Role::job) former->remove_jobs(1);
  leave();
  if (promise_.get() != nullptr && promise_->maker() == this) {
    promise_->set_maker(nullptr);
    promise_->set_demand(PromiseState::Demand::plain);
  }
  return std::move(promise_);
}

/// Whether a new wait must not start, because `stop` is stopped or the current owner is cancelled.
inline bool is_cancelled(const std::stop_token& stop) noexcept {
  return stop.stop_requested() || (current_context != nullptr && current_owner().cancelled());
}

/// Rejects the promise of a wait that did not start. In cancelled work the rejection comes in a
/// later task, so that a retry loop cannot starve the event loop.
void refuse_wait(PromiseState& promise, std::exception_ptr reason);

template <class Describe>
[[gnu::noinline]] void refuse_as_cancelled(PromiseState& promise, const Describe& describe) {
  refuse_wait(promise, cancellation_of(describe, &current_owner()));
}

template <class T, class Describe>
[[gnu::noinline]] Promise<T> cancelled_wait(const Describe& describe) {
  Promise<T> promise = new_promise<T>();
  refuse_as_cancelled(Access::state(promise), describe);
  return promise;
}

/// Like `cancelled_wait`, for a source that was closed with `cancel_all_quietly`.
template <class T>
Promise<T> quietly_cancelled_wait(const std::string& what) {
  Promise<T> promise = new_promise<T>();
  refuse_wait(Access::state(promise), std::make_exception_ptr(ExpectedCancellation(what)));
  return promise;
}

/// A wait that lives until another thread settles its promise. `Withdraw` is called with true if
/// the caller is being destroyed, and returns false if it is too late to withdraw.
template <class Withdraw>
class RemoteWait final : public PendingWait, public OnLoopHeap {
 public:
  RemoteWait(const char* name, PromiseState& result, Role role, Withdraw withdraw,
             const std::stop_token& stop, Site origin) noexcept
      : PendingWait(origin), name_(name), withdraw_(std::move(withdraw)) {
    begin_wait(&result, role, stop);
    result.observe(*this);
  }

 private:
  std::string describe() const override { return name_; }
  void cancel() noexcept override {
    if (promise()->pending() && withdraw_(false)) fail(cancellation());
  }
  void tear_down() noexcept override {
    withdraw_(true);
    fail(cancellation());
  }

  const char* name_;
  Withdraw withdraw_;
};

}  // namespace tickloop::detail
