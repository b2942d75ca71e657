#include "tickloop/detail/combination.hpp"

namespace tickloop::detail {

Combination::Combination(Decider decider, std::span<State* const> sources, Site site)
    : inputs_(sources.size()), waiting_(sources.size() + 1), decider_(decider) {
  for (std::size_t index = 0; index < sources.size(); ++index) {
    inputs_[index].source = Handle<State>(sources[index]);
    inputs_[index].owner = this;
    inputs_[index].site = site;
  }
}

Combination::~Combination() {
  for (Input& input : inputs_) input.source->withdraw(input);
}

void Combination::start() noexcept {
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
  if (owner->decider_ == outcome || owner->decider_ == Decider::either) {
    owner->finish(owner->inputs_, this);
    delete owner;
  } else {
    owner->count_down();
  }
}

void Combination::Input::drop() noexcept {
  owner->lost_an_input_ = true;
  owner->count_down();
}

}  // namespace tickloop::detail
