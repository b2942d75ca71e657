// Work that can be ended as a whole, for `Scope` and `with_timeout`. Loop thread only.
//
// While an owner is entered, it adopts each coroutine that suspends, each promise handler and each
// wait. It is entered again whenever one of those runs, so it owns all that they start in turn.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>

#include "tickloop/detail/promise/owner.hpp"

namespace tickloop::detail {

class Realm;

/// Calls a member function of the object that it is part of, which withdraws it by being destroyed.
template <class T, void (T::*Step)() noexcept>
class MemberMicrotask final : public Microtask {
 public:
  MemberMicrotask(T& object, Site origin) noexcept : Microtask(origin), object_(object) {}
  ~MemberMicrotask() {
    if (linked()) unlink();
  }

  void run() override { (object_.*Step)(); }
  void drop() noexcept override {}
  const char* describe() const noexcept override { return nullptr; }

 private:
  T& object_;
};

/// A wait that an owner can end.
class OwnedWait : public Link {
 public:
  /// May be called more than once, and may destroy this.
  virtual void cancel() noexcept = 0;
  /// Whether it was cancelled, and still runs on another thread.
  virtual bool is_ending() const noexcept { return false; }
  /// Follows `cancel`: blocks while it may use borrowed memory, and lets go of what it was given.
  virtual void end_now() noexcept {}
  Owner* owner() const noexcept { return linked() ? owner_ : nullptr; }

 protected:
  ~OwnedWait() { leave_owner(); }

  /// If it `borrows`, it may use the memory of the owner's coroutines until it has left.
  void join_current_owner(bool borrows) noexcept;
  void leave_owner() noexcept;

 private:
  friend class Owner;

  Owner* owner_ = nullptr;
  bool borrows_ = false;
};

class Owner : public OnLoopHeap {
 public:
  /// Once `stop` is requested, the code is held back while pool jobs borrow, since it would unwind
  /// under them. `as_wait` stands for this among the waits of an outer owner, and may be null.
  Owner(std::stop_token stop, OwnedWait* as_wait) noexcept;

  /// Destroys the work without running it, after blocking until no pool job of it runs, and then
  /// deletes this. Code that is on the stack is destroyed when it has suspended.
  void end() noexcept;

  void adopt(Continuation& continuation, std::uint64_t birth) noexcept;
  /// `successor` may be null.
  void hand_work_to(Owner* successor) noexcept;
  /// Queues `microtask` once nothing borrows any more. Something must borrow now.
  void after_borrowers(Microtask& microtask) noexcept { held_back_.push_back(microtask); }

  /// The simulated host's run that this belongs to, or null.
  Realm* realm() const noexcept { return realm_.get(); }
  /// For one that is given work by a simulated host. Throws if it has work of anybody else.
  void join_current_realm();
  bool has_borrowers() const noexcept { return borrowers_ != 0; }
  bool has_work() const noexcept { return !continuations_.empty() || has_borrowers(); }
  Owner* outer() const noexcept { return as_wait_ != nullptr ? as_wait_->owner() : nullptr; }

 protected:
  virtual ~Owner() {
    TICKLOOP_ASSERT(entries_ == 0 && borrowers_ == 0);
    move_to(nullptr);
  }

  void move_to(std::shared_ptr<Realm> realm) noexcept;

  /// A continuation has gone, or the last borrower.
  virtual void on_less_work() noexcept = 0;
  /// The first step of `end`.
  virtual void on_end() noexcept = 0;

  bool has_ending_waits() const noexcept;
  /// Cancels the waits, and makes sure that no code is resumed.
  void freeze() noexcept;
  void destroy_work() noexcept;

 private:
  friend class Continuation;
  friend class EnteredOwner;
  friend class OwnedMicrotask;
  friend class OwnedWait;
  friend class Realm;
  friend Microtask& owned_again(Microtask& microtask) noexcept;

  struct InRealm : Link {
    Owner* owner;
  };

  void end_work_of_realm() noexcept;
  void adopt(OwnedWait& wait, bool borrows) noexcept;
  void add_borrower() noexcept;
  void remove_borrower() noexcept;
  void cancel_waits() noexcept;
  Continuation* spare_running_captures() noexcept;
  void spare_callers_of_running_code() noexcept;

  std::stop_token stop_;
  OwnedWait* as_wait_;
  std::shared_ptr<Realm> realm_;
  InRealm in_realm_;
  List<Continuation> continuations_;
  List<OwnedWait> waits_;
  List<Microtask> held_back_;
  std::size_t borrowers_ = 0;
  /// How many times this is entered now.
  std::size_t entries_ = 0;
  /// The birth of the continuation that is running.
  std::uint64_t running_birth_ = 0;
  bool ended_ = false;
};

/// While it lives, waits end as `unwanted`, and a promise that is abandoned rejects in that way.
class DestroyingWork {
 public:
  DestroyingWork() noexcept;
  DestroyingWork(const DestroyingWork&) = delete;
  DestroyingWork& operator=(const DestroyingWork&) = delete;
  ~DestroyingWork() { current_context->destroying_work = was_; }

 private:
  bool was_;
};

}  // namespace tickloop::detail
