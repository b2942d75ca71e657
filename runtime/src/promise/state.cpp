#include "tickloop/detail/promise/state.hpp"

#include "promise/errors.hpp"
#include "promise/host_owner.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local PromiseContext* current_context = nullptr;

namespace {

// Dropping or destroying one promise of a chain does the same to the next. The outermost call does
// all the work from one of these lists, to avoid recursion.
constinit thread_local List<Microtask>* dropping = nullptr;
constinit thread_local List<PromiseState>* destroying = nullptr;

/// Whether an unhandled rejection should not be reported. `maker` is the promise's maker, or null.
bool goes_unreported(const std::exception_ptr& reason, const Work* maker) noexcept {
  const OwnerTree& tree = *current_context->owners;
  const Owner* owner = maker != nullptr ? maker->owner() : nullptr;
  const bool is_unowned = owner == nullptr || owner == &tree.nobody;
  if (is_unowned) owner = &current_owner();
  // A stop from another thread reaches the token before the owner.
  const bool is_cancelled = owner->cancelled() || owner->token().stop_requested() ||
                            (is_unowned && tree.is_stopping) ||
                            (maker != nullptr && maker->was_stopped_by_an_owner());
  return is_muted() || (is_cancelled ? is_cancellation(reason) : is_expected(reason));
}

}  // namespace

void PromiseState::reject(std::exception_ptr reason) noexcept {
  if (!pending()) return;
  TICKLOOP_ASSERT(reason != nullptr);
  reason_ = std::move(reason);
  const Work* maker = maker_;
  settle(Status::rejected);
  if (handled_ || current_context == nullptr || goes_unreported(reason_, maker)) return;
  add_handle();
  current_context->unhandled.push_back(*this);
  current_context->request_checkpoint();
}

void PromiseState::mark_handled() noexcept {
  handled_ = true;
  if (!rejected()) return;
  handle_rejection();
  current_context->request_checkpoint();
}

void PromiseState::handle_rejection() noexcept {
  if (report_ == Report::made) {
    report_ = Report::certain;
    add_handle();
    current_context->handled_late.push_back(*this);
    if (current_context->on_handled_late != nullptr) current_context->on_handled_late();
  } else if (report_ == Report::none && linked()) {
    unlink();
    --handles_;  // The caller holds another handle.
  }
}

void PromiseState::reject_if_abandoned() noexcept {
  rejects_if_abandoned_ = true;
  if (!abandoned()) return;
  status_ = Status::pending;
  reject(broken_promise(maker_));
}

void PromiseState::abandon() noexcept {
  if (!is_on_its_thread() && !reactions_.empty()) return;  // Another thread has called `exit`.
  if (current_context != nullptr && handles_ != 0) {
    // A promise that cancelled work abandons is rejected, so that its waiters resume and unwind.
    const Owner& owner = is_winding_down() ? *maker_->owner() : current_owner();
    if (owner.cancelled())
      return reject(
          maker_ != nullptr
              ? failure_at(ECANCELED, "the work that waited", maker_->site, &owner)
              : failure_at(ECANCELED, "the work that was to settle a promise", Site(), &owner));
    if (rejects_if_abandoned_) return reject(broken_promise(maker_));
  }
  status_ = Status::abandoned;
  demand_ = Demand::plain;
  maker_ = nullptr;
  List<Microtask> reactions;
  reactions.splice(reactions_);
  if (handles_ == 0 && producers_ == 0) destroy();
  if (dropping != nullptr) {
    dropping->splice(reactions);
    return;
  }
  const EnteredLocals no_values(Locals(nullptr));
  dropping = &reactions;
  while (!reactions.empty()) reactions.pop_front().drop();
  dropping = nullptr;
}

void PromiseState::destroy_without_recursion() noexcept {
  if (destroying != nullptr) {
    destroying->push_back(*this);
    return;
  }
  List<PromiseState> states;
  destroying = &states;
  delete this;
  while (!states.empty()) delete &states.pop_front();
  destroying = nullptr;
}

}  // namespace tickloop::detail
