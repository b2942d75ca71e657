#include "tickloop/detail/state.hpp"

#include "tickloop/detail/process.hpp"

namespace tickloop::detail {
namespace {

// Ending one link of a chain ends the next. The outermost call does all the work from a list, so
// the stack stays flat.
constinit thread_local List<Job>* dropping = nullptr;
constinit thread_local List<State>* destroying = nullptr;

}  // namespace

void State::reject(std::exception_ptr reason) noexcept {
  if (!pending()) return;
  reason_ = std::move(reason);
  settle(Status::rejected);
  if (handled_ || current_loop == nullptr || reason_ == current_loop->unwanted) return;
  add_handle();
  current_loop->unhandled.push_back(*this);
  current_loop->alert_host();
}

void State::throw_reason() const { std::rethrow_exception(reason_); }

void State::handle_rejection() noexcept {
  if (report_ == Report::made) {
    report_ = Report::certain;
    add_handle();
    current_loop->handled_late.push_back(*this);
  } else if (report_ == Report::none && linked()) {
    unlink();
    --handles_;  // The caller holds another.
  }
}

// A combinator, for one, holds a handle but shows the value to nobody unless its own result is
// seen.
bool State::seen_within(int hops) const noexcept {
  std::uint32_t blind_handles = 0;
  const bool seen_further_on = reactions_.any_of([&](const Job& reaction) {
    const State* next = reaction.passes_value_to();
    blind_handles += next != nullptr ? 1 : 0;
    return next != nullptr && (hops == 0 || next->seen_within(hops - 1));
  });
  return seen_further_on || handles_ > blind_handles;
}

bool State::seen() const noexcept { return seen_within(32); }

void State::abandon() noexcept {
  if (!is_on_its_thread() && process_is_exiting()) return;
  if (current_loop != nullptr && current_loop->destroying_work) {
    add_handle();
    reject(current_loop->unwanted);
    drop_handle();
    return;
  }
  status_ = Status::abandoned;
  if (linked()) unlink();
  List<Job> reactions;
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

void State::move_waiters_to(List<Job>& waiters) noexcept {
  List<Job> all;
  all.splice(reactions_);
  while (!all.empty()) {
    Job& reaction = all.pop_front();
    (reaction.describe() != nullptr ? waiters : reactions_).push_back(reaction);
  }
}

void State::destroy_without_recursion() noexcept {
  if (destroying != nullptr) {
    destroying->push_back(*this);
    return;
  }
  List<State> states;
  destroying = &states;
  delete this;
  while (!states.empty()) delete &states.pop_front();
  destroying = nullptr;
}

}  // namespace tickloop::detail
