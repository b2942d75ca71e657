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

Combination::~Combination() { Combination::withdraw(); }

void Combination::withdraw() noexcept {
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
