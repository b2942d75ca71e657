#include "tickloop/detail/promise/combination.hpp"

#include "promise/owner.hpp"

namespace tickloop::detail {

Combination::Combination(Decider decider, std::span<PromiseState* const> sources, Site site)
    : inputs_(sources.size()), waiting_(sources.size() + 1), decider_(decider) {
  for (std::size_t index = 0; index < sources.size(); ++index) {
    inputs_[index].source = Handle<PromiseState>(sources[index]);
    sources[index]->note_passed_on();
    inputs_[index].combination = this;
    inputs_[index].site = site;
  }
}

Combination::~Combination() = default;

void Combination::on_consumer_gone(bool is_unheld) noexcept {
  if (is_unheld) {
    if (!ending_.linked() && current_context != nullptr) current_context->add_microtask(ending_);
    return;
  }
  for (const Input& input : inputs_) {
    if (input.source->pending() && !input.source->has_consumer()) input.source->on_consumer_gone();
  }
}

void Combination::withdraw() noexcept {
  if (ending_.linked()) ending_.unlink();
  for (Input& input : inputs_) input.source->withdraw(input);
}

void Combination::start() noexcept {
  if (Owner* current = current_context->owner) current->adopt(*this, ++current_context->births);
  for (Input& input : inputs_) input.source->attach(input);
  count_down();
}

void Combination::count_down() noexcept {
  if (--waiting_ != 0) return;
  if (!lost_an_input_) finish(inputs_, nullptr);
  delete this;
}

void Combination::Input::run() {
  const Decider outcome = source->rejected() ? Decider::rejection : Decider::fulfilment;
  if (combination->decider_ == outcome || combination->decider_ == Decider::either) {
    for (const Input& other : combination->inputs_) {
      if (&other != this) other.source->note_passed_over();
    }
    combination->finish(combination->inputs_, this);
    delete combination;
  } else {
    combination->count_down();
  }
}

void Combination::Input::drop() noexcept {
  combination->lost_an_input_ = true;
  combination->count_down();
}

}  // namespace tickloop::detail
