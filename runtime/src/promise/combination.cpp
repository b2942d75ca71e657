#include "tickloop/detail/promise/combination.hpp"

#include <algorithm>
#include <stdexcept>

#include "promise/errors.hpp"

namespace tickloop::detail {

using Demand = PromiseState::Demand;

Combination::Combination(Decider decider, std::span<PromiseState* const> sources,
                         PromiseState& result, Site origin)
    : Work(origin),
      inputs_(sources.size()),
      waiting_(sources.size() + 1),
      result_(&result),
      decider_(decider) {
  for (std::size_t index = 0; index < sources.size(); ++index) {
    PromiseState& source = *sources[index];
    inputs_[index].source = Handle<PromiseState>(&source);
    inputs_[index].combination = this;
    inputs_[index].site = origin;
    if (decider < Decider::fulfilment) continue;
    source.was_given_to_a_choice_ = true;
    if (source.demand() == Demand::plain) continue;
    const Combination* inner = source.maker()->choice();
    depth_ = std::max(depth_, static_cast<std::uint16_t>(inner != nullptr ? inner->depth_ + 1 : 1));
  }
  // Nested choices are walked recursively, so their depth is limited.
  if (depth_ > 4096)
    throw std::length_error("tickloop: choices among takes are nested more than 4,096 deep");
}

Combination::~Combination() {
  try_unlink();
  if (owner() != nullptr) leave();
  for (Input& input : inputs_) input.try_unlink();
  result_->set_maker(nullptr);
}

std::string Combination::describe() const {
  constexpr std::array names{"all_settled", "all", "any", "race or select", "settled"};
  return names.at(static_cast<std::size_t>(decider_));
}

void Combination::begin() noexcept {
  join(current_owner());
  result_->set_maker(this);
  result_->watch_handles();
  const bool starts_later = depth_ != 0 && std::ranges::any_of(inputs_, [](const Input& input) {
                              return input.source->needs_start();
                            });
  if (depth_ != 0) result_->set_demand(starts_later ? Demand::unstarted : Demand::started);
  for (Input& input : inputs_) {
    PromiseState& source = *input.source;
    note_wait(*this, source);
    if (!starts_later || source.abandoned()) {
      source.attach(input);
      continue;
    }
    source.mark_handled();
    input.deferred = source.settled();
    if (!input.deferred) source.reactions_.push_back(input);
  }
  if (starts_later) current_context->add_microtask(*this);
  count_down();
}

void PromiseState::start_with_its_choice() noexcept {
  PromiseState* above = nullptr;
  const auto is_unstarted_choice = [&](Microtask& reaction) {
    above = reaction.choice() != nullptr ? reaction.choice()->promise() : nullptr;
    return above != nullptr && above->demand_ == Demand::unstarted;
  };
  if (reactions_.any_of(is_unstarted_choice)) above->start_with_its_choice();
  if (demand_ == Demand::unstarted) start();
}

void Combination::on_wanted() noexcept {
  if (decided_) return;
  try_unlink();
  is_starting_ = !has_queued_decider();
  for (Input& input : inputs_) {
    if (std::exchange(input.deferred, false)) {
      current_context->add_microtask(input);
      if (is_decided_by(input.source->fulfilled())) close();
    } else if (!closed_ && result_->demand() == Demand::started && input.source->needs_start()) {
      input.source->start();
    }
  }
  is_starting_ = false;
}

void Combination::on_unwanted() noexcept {
  if (decided_) return;
  on_wanted();  // Starts no take now, but still queues the reactions of settled inputs.
  for (const Input& input : inputs_) rest_unless_wanted(*input.source);
}

void Combination::rest_unless_wanted(PromiseState& source) noexcept {
  const auto wants_it = [](Microtask& reaction) {
    const Combination* choice = reaction.choice();
    return choice == nullptr || (!choice->closed_ && choice->result_->demand() != Demand::resting);
  };
  if (source.demand() == Demand::plain || source.demand() == Demand::resting) return;
  // Choices that share a take tend to close oldest first, so check the newest first.
  const List<Microtask>& reactions = source.reactions();
  if (!reactions.empty() && (wants_it(reactions.back()) || reactions.any_of(wants_it))) return;
  source.set_demand(Demand::resting);
  source.maker()->on_unwanted();
}

// An unhandled combination without takes continues, since its rejection may still be reported. Any
// other is destroyed in a microtask, so that deeply nested combinations are not destroyed
// recursively.
void Combination::on_unheld() noexcept {
  if (!result_->handled() && depth_ == 0) return;
  is_unheld_ = decided_ = closed_ = true;
  for (Input& input : inputs_) {
    input.try_unlink();
    if (choice() != nullptr || input.source->has_one_handle()) rest_unless_wanted(*input.source);
  }
  try_unlink();
  current_context->add_microtask(*this);
  // The caller may free what this wait borrows before that microtask runs.
  if (decider_ == Decider::outcome && depth_ == 0) inputs_.clear();
}

void Combination::review_choices(const PromiseState& take) noexcept {
  if (current_context->microtasks.empty()) return;
  take.reactions().for_each([](Microtask& reaction) {
    Combination* choice = reaction.choice();
    if (choice == nullptr || choice->closed_) return;
    !choice->is_starting_ && choice->has_queued_decider() ? choice->close()
                                                          : review(*choice->result_);
  });
}

void Combination::commit_choices(const PromiseState& take, bool fulfils) noexcept {
  take.reactions().for_each([&](Microtask& reaction) {
    Combination* choice = reaction.choice();
    if (choice == nullptr || choice->closed_ || !choice->is_decided_by(fulfils)) return;
    choice->winner_ = static_cast<const Input*>(&reaction);
    choice->close();
    commit(*choice->result_, fulfils || choice->decider_ == Decider::outcome);
  });
}

bool Combination::is_decided_by(bool fulfilment) const noexcept {
  return decider_ >= Decider::either ||
         decider_ == (fulfilment ? Decider::fulfilment : Decider::rejection);
}

bool Combination::has_queued_decider() const noexcept {
  return std::ranges::any_of(inputs_, [this](const Input& input) {
    return input.linked() && input.source->settled() && is_decided_by(input.source->fulfilled());
  });
}

void Combination::close() noexcept {
  if (std::exchange(closed_, true) || depth_ == 0) return;
  for (const Input& input : inputs_) {
    if (winner_ == nullptr || input.source.get() != winner_->source.get())
      rest_unless_wanted(*input.source);
  }
}

void Combination::Input::run() {
  if (combination->winner_ != nullptr && combination->winner_ != this) return;
  if (combination->winner_ == nullptr && !combination->is_decided_by(source->fulfilled()))
    return combination->count_down();
  combination->winner_ = this;
  combination->decide();
}

void Combination::Input::drop() noexcept {
  combination->lost_an_input_ = true;
  combination->count_down();
}

void Combination::count_down() noexcept {
  if (--waiting_ != 0) return;
  // A cancelled `any` has not seen all its inputs fail, so it rejects with the cancellation.
  for (const Input& input : inputs_) {
    if (decider_ != Decider::fulfilment || !owner()->cancelled()) break;
    if (is_cancellation(input.source->reason())) result_->reject(input.source->reason());
  }
  if (!lost_an_input_ && result_->pending()) finish(inputs_, nullptr);
  delete this;
}

void Combination::give_up() noexcept {
  if (result_->demand() == Demand::unstarted) on_unwanted();
  if (!decided_ && winner_ == nullptr && !has_queued_decider()) decide();
}

void Combination::decide() noexcept {
  close();
  decided_ = true;
  for (Input& input : inputs_) input.try_unlink();
  finish_when_free();
}

// Once the result settles, its waiter may unwind and destroy what it passed to the inputs. So a
// rejected `all` first waits for its inputs' jobs, and a cancelled combination for inputs that are
// winding down.
void Combination::finish_when_free() noexcept {
  constexpr int most_hops = 16;
  try_unlink();
  const bool waits_for_jobs = decider_ == Decider::rejection;
  const bool is_cancelled = owner()->cancelled();
  for (; (waits_for_jobs || is_cancelled) && next_to_outlast_ < inputs_.size();
       ++next_to_outlast_) {
    PromiseState& source = *inputs_[next_to_outlast_].source;
    PromiseState* busy = is_cancelled && source.is_winding_down() ? &source
                         : waits_for_jobs && source.maker() != nullptr
                             ? source.maker()->find_job(most_hops)
                             : nullptr;
    if (busy != nullptr) return busy->reactions_.push_back(*this);
  }
  finish(inputs_, winner_);
  delete this;
}

PromiseState* Combination::find_job(int hops) const noexcept {
  // The last input is likely to end last, so searching backwards usually needs only one search.
  for (auto input = inputs_.rbegin();
       decider_ < Decider::fulfilment && hops != 0 && input != inputs_.rend(); ++input) {
    const Work* maker = input->source->maker();
    if (PromiseState* job = maker != nullptr ? maker->find_job(hops - 1) : nullptr) return job;
  }
  return nullptr;
}

void Combination::run() {
  if (is_unheld_) return tear_down();
  decided_ ? finish_when_free() : result_->start_early();
}

// Called if the promise that `finish_when_free` waited for has been abandoned.
void Combination::drop() noexcept {
  if (decided_) current_context->add_microtask(*this);
}

void Combination::cancel() noexcept {
  next_to_outlast_ = 0;
  if (decided_) return;
  for (Input& input : inputs_) {
    const Handle<PromiseState> before = input.source;
    if (winner_ == nullptr) interrupt(*this, input, input.source);
    if (depth_ != 0 && input.source.get() != before.get()) rest_unless_wanted(*before);
  }
}

}  // namespace tickloop::detail
