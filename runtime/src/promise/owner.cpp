#include "promise/owner.hpp"

#include <unordered_set>
#include <vector>

#include "base/descriptor.hpp"
#include "promise/realm.hpp"
#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/detail/promise/state.hpp"

namespace tickloop::detail {
namespace {

void destroy_youngest_first(List<Continuation>& doomed) noexcept {
  const DestroyingWork destroying;
  doomed.for_each([](Continuation& each) { each.withdraw(); });
  doomed.sort([](const Continuation& a, const Continuation& b) { return a.birth > b.birth; });
  while (!doomed.empty()) doomed.front().destroy();
}

}  // namespace

/// Stands in a queue, or among a promise's reactions, for a microtask that has an owner.
class OwnedMicrotask final : public Microtask, public Continuation, public OnLoopHeap {
 public:
  OwnedMicrotask(Microtask& microtask, const PromiseState* promise) noexcept
      : Microtask(microtask.site),
        microtask_(microtask),
        promise_(promise != nullptr ? promise : microtask.settles()) {}

  void run() override {
    if (owner != nullptr && owner->has_borrowers() && owner->stop_.stop_requested()) {
      owner->after_borrowers(*this);
      return;
    }
    if (owner != nullptr && owner->realm_ && !owner->realm_->admit(*this)) return;
    PromiseContext& context = *current_context;
    List<Continuation> doomed_callers;
    const Producer<PromiseState> keep(const_cast<PromiseState*>(promise_));
    context.running_promise = promise_;
    context.doomed_callers = &doomed_callers;
    const OnExit leave([&] {
      context.running_promise = nullptr;
      if (!doomed_callers.empty()) destroy_youngest_first(doomed_callers);
    });
    const EnteredOwner entered(owner);
    if (owner != nullptr) owner->running_birth_ = birth;
    release().run();
  }
  const PromiseState* settles() const noexcept override { return promise_; }
  Continuation* as_continuation() noexcept override { return this; }
  void drop() noexcept override { release().drop(); }
  const char* describe() const noexcept override { return microtask_.describe(); }
  const PromiseState* passes_value_to() const noexcept override {
    return microtask_.passes_value_to();
  }

  void withdraw() noexcept override {
    if (Microtask::linked()) Microtask::unlink();
  }
  void destroy() noexcept override {
    withdraw();
    drop();
  }
  bool holds_captures() const noexcept override { return describe() == nullptr; }

 private:
  Microtask& release() noexcept {
    Microtask& microtask = microtask_;
    delete this;
    return microtask;
  }

  Microtask& microtask_;
  const PromiseState* promise_;
};

DestroyingWork::DestroyingWork() noexcept
    : was_(std::exchange(current_context->destroying_work, true)) {
  std::exception_ptr& reason = current_context->unwanted;
  if (!reason) reason = failure_of(ECANCELED, [] { return "work that nobody wants any more"; });
}

Microtask& adopt(Owner& owner, Microtask& microtask, std::uint64_t birth,
                 const PromiseState* promise) {
  auto* owned = new OwnedMicrotask(microtask, promise);
  owner.adopt(*owned, birth);
  return *owned;
}

Microtask& adopt_or_drop(Microtask& microtask) {
  try {
    return adopt(*current_context->owner, microtask, ++current_context->births, nullptr);
  } catch (...) {
    microtask.drop();
    throw;
  }
}

Microtask& owned_if_possible(Microtask& microtask, std::uint64_t birth,
                             const PromiseState* promise) noexcept {
  try {
    return owned(*current_context, microtask, birth, promise);
  } catch (const std::bad_alloc&) {
    return microtask;
  }
}

Microtask& owned_again(Microtask& microtask) noexcept {
  const PromiseContext& context = *current_context;
  if (context.owner == nullptr) return microtask;
  return owned_if_possible(microtask, context.owner->running_birth_, context.running_promise);
}

Continuation::~Continuation() {
  if (!linked()) return;
  unlink();
  if (owner != nullptr) owner->on_less_work();
}

void OwnedWait::join_current_owner(bool borrows) noexcept {
  if (current_context->owner != nullptr) current_context->owner->adopt(*this, borrows);
}

void OwnedWait::leave_owner() noexcept {
  if (!linked()) return;
  unlink();
  if (std::exchange(borrows_, false)) owner_->remove_borrower();
}

Owner::Owner(std::stop_token stop, OwnedWait* as_wait) noexcept
    : stop_(std::move(stop)), as_wait_(as_wait) {
  in_realm_.owner = this;
  if (Realm* outer = current_realm()) move_to(outer->shared_from_this());
}

void Owner::move_to(std::shared_ptr<Realm> realm) noexcept {
  if (in_realm_.linked()) in_realm_.unlink();
  realm_ = std::move(realm);
  if (realm_) realm_->owners_.push_back(in_realm_);
}

void Owner::join_current_realm() {
  Realm* realm = current_realm();
  if (realm == nullptr || realm == realm_.get()) return;
  if (has_work())
    misuse(
        "a simulated host cannot spawn in a Scope that has work of another host, or of the test");
  move_to(realm->shared_from_this());
}

void Owner::end_work_of_realm() noexcept {
  const EnteredOwner in_case_a_destructor_ends_this(this);
  destroy_work();
  realm_ = nullptr;
}

// An inner owner counts as one borrower of the outer for as long as it has any.

void Owner::add_borrower() noexcept {
  for (Owner* each = this; each->borrowers_++ == 0 && each->outer() != nullptr;
       each = each->outer())
    each->as_wait_->borrows_ = true;
}

void Owner::remove_borrower() noexcept {
  TICKLOOP_ASSERT(has_borrowers());
  for (Owner* each = this; --each->borrowers_ == 0; each = each->outer()) {
    if (!each->held_back_.empty()) current_context->add_microtasks(each->held_back_);
    each->on_less_work();
    if (each->outer() == nullptr || !std::exchange(each->as_wait_->borrows_, false)) return;
  }
}

EnteredOwner::EnteredOwner(Owner* owner) noexcept
    : owner_(owner), outer_(std::exchange(current_context->owner, owner)) {
  if (owner != nullptr) ++owner->entries_;
}

EnteredOwner::~EnteredOwner() {
  TICKLOOP_ASSERT(current_context->owner == owner_ && (owner_ == nullptr || owner_->entries_ != 0));
  current_context->owner = outer_;
  if (owner_ == nullptr || --owner_->entries_ != 0) return;
  owner_->running_birth_ = 0;
  if (owner_->ended_) owner_->end();
}

void Owner::adopt(Continuation& continuation, std::uint64_t birth) noexcept {
  continuation.owner = this;
  continuation.birth = birth;
  continuations_.push_back(continuation);
}

void Owner::adopt(OwnedWait& wait, bool borrows) noexcept {
  wait.owner_ = this;
  wait.borrows_ = borrows;
  waits_.push_back(wait);
  if (borrows) add_borrower();
}

void Owner::hand_work_to(Owner* successor) noexcept {
  while (!continuations_.empty()) {
    Continuation& continuation = continuations_.pop_front();
    continuation.owner = nullptr;
    if (successor != nullptr) successor->adopt(continuation, continuation.birth);
  }
  while (!waits_.empty()) {
    OwnedWait& wait = waits_.pop_front();
    wait.owner_ = nullptr;
    if (successor != nullptr) successor->adopt(wait, wait.borrows_);
  }
  borrowers_ = 0;
  if (!held_back_.empty()) current_context->add_microtasks(held_back_);
}

void Owner::end() noexcept {
  ended_ = true;
  as_wait_ = nullptr;
  on_end();
  if (current_context != nullptr) destroy_work();
  if (entries_ == 0) delete this;
}

bool Owner::has_ending_waits() const noexcept {
  return waits_.any_of([](const OwnedWait& wait) { return wait.is_ending(); });
}

void Owner::freeze() noexcept {
  cancel_waits();
  continuations_.for_each([](Continuation& each) { each.withdraw(); });
}

void Owner::cancel_waits() noexcept {
  const DestroyingWork destroying;
  List<OwnedWait> left;
  left.splice(waits_);
  while (!left.empty()) {
    OwnedWait& wait = left.pop_front();
    waits_.push_back(wait);
    wait.cancel();
  }
}

void Owner::destroy_work() noexcept {
  // What the destructors start belongs to this too, and is destroyed in the next round.
  const bool is_running = entries_++ != 0;
  Owner* outer = std::exchange(current_context->owner, this);
  Continuation* spared = nullptr;
  if (is_running) spared = spare_running_captures();
  spare_callers_of_running_code();
  while (!waits_.empty() || !continuations_.empty()) {
    cancel_waits();
    while (!waits_.empty()) {
      const DestroyingWork destroying;
      OwnedWait& wait = waits_.front();
      wait.leave_owner();
      wait.end_now();
    }
    List<Continuation> doomed;
    doomed.splice(continuations_);
    destroy_youngest_first(doomed);
  }
  if (spared != nullptr && !spared->linked()) continuations_.push_back(*spared);
  current_context->owner = outer;
  --entries_;
}

Continuation* Owner::spare_running_captures() noexcept {
  Continuation* found = nullptr;
  continuations_.for_each([&](Continuation& each) {
    if (each.holds_captures() && each.birth < running_birth_ &&
        (found == nullptr || each.birth > found->birth))
      found = &each;
  });
  if (found != nullptr) found->unlink();
  return found;
}

// The running code may refer to the variables of those that await it, so they must outlast it.
void Owner::spare_callers_of_running_code() noexcept {
  if (current_context->running_promise == nullptr || continuations_.empty()) return;
  std::vector<const PromiseState*> promises{current_context->running_promise};
  std::unordered_set<const PromiseState*> found;
  for (std::size_t index = 0; index < promises.size(); ++index) {
    promises[index]->reactions().for_each([&](Microtask& reaction) {
      if (Continuation* caller = reaction.as_continuation();
          caller != nullptr && caller->owner == this) {
        if (caller->linked()) caller->unlink();
        caller->owner = nullptr;
        current_context->doomed_callers->push_back(*caller);
      }
      if (const PromiseState* next = reaction.settles();
          next != nullptr && found.insert(next).second)
        promises.push_back(next);
    });
  }
}

}  // namespace tickloop::detail
