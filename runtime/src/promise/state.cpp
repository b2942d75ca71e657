#include "tickloop/detail/promise/state.hpp"

#include <future>

#include "base/process.hpp"
#include "promise/realm.hpp"
#include "tickloop/detail/promise/coroutine.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local PromiseContext* current_context = nullptr;

namespace {

// Ending one link of a chain ends the next. The outermost call does all the work from a list, so
// the stack stays flat.
constinit thread_local List<Microtask>* dropping = nullptr;
constinit thread_local List<PromiseState>* destroying = nullptr;

}  // namespace

std::exception_ptr broken_promise() noexcept {
  try {
    return std::make_exception_ptr(std::future_error(std::future_errc::broken_promise));
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

void PromiseState::reject(std::exception_ptr reason) noexcept {
  if (!pending()) return;
  TICKLOOP_ASSERT(reason != nullptr);
  reason_ = std::move(reason);
  settle(Status::rejected);
  if (handled_ || current_context == nullptr || reason_ == current_context->unwanted || is_muted())
    return;
  add_handle();
  current_context->unhandled.push_back(*this);
  current_context->request_checkpoint();
}

void PromiseState::throw_reason() const { std::rethrow_exception(reason_); }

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
  } else if (report_ == Report::none && linked()) {
    unlink();
    --handles_;  // The caller holds another.
  }
}

void PromiseState::on_consumer_gone() noexcept {
  if (!reactions_.empty()) reactions_.front().on_unwanted();
}

// A combinator, for one, holds a handle but shows the value to nobody unless its own result is
// seen.
bool PromiseState::has_consumer_within(int hops) const noexcept {
  std::uint32_t blind_handles = 0;
  const bool seen_further_on = reactions_.any_of([&](const Microtask& reaction) {
    const PromiseState* next = reaction.passes_value_to();
    blind_handles += next != nullptr ? 1 : 0;
    return next != nullptr && (hops == 0 || next->has_consumer_within(hops - 1));
  });
  return seen_further_on || handles_ > blind_handles;
}

void PromiseState::abandon() noexcept {
  if (!is_on_its_thread() && process_is_exiting()) return;
  if (current_context != nullptr && current_context->destroying_work) {
    add_handle();
    reject(current_context->unwanted);
    drop_handle();
    return;
  }
  status_ = Status::abandoned;
  if (linked()) unlink();
  List<Microtask> reactions;
  reactions.splice(reactions_);
  if (handles_ == 0 && producers_ == 0) destroy();
  if (dropping != nullptr) {
    dropping->splice(reactions);
    return;
  }
  dropping = &reactions;
  while (!reactions.empty()) reactions.pop_front().drop();
  dropping = nullptr;
}

void PromiseState::move_waiters_to(List<Microtask>& waiters) noexcept {
  List<Microtask> all;
  all.splice(reactions_);
  while (!all.empty()) {
    Microtask& reaction = all.pop_front();
    (reaction.describe() != nullptr ? waiters : reactions_).push_back(reaction);
  }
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
