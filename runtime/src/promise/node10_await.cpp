// Node 10 wraps an awaited promise in a second promise. That costs one microtask before the
// coroutine is attached to the awaited promise, and one more after the promise has settled.
#include "tickloop/detail/promise/coroutine.hpp"

namespace tickloop::detail {

void Frame::attach_as_node10() noexcept {
  node10_step_ = Node10Step::attach;
  current_context->add_microtask(*this);
}

void Frame::take_node10_step() noexcept {
  const Node10Step step = node10_step_;
  node10_step_ = step == Node10Step::last_hop ? Node10Step::none : Node10Step::last_hop;
  step == Node10Step::attach ? attach_to_source() : current_context->add_microtask(*this);
}

}  // namespace tickloop::detail
