#include <atomic>

#include "promise/task_with_locals.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local const LocalNode* current_locals = nullptr;

struct LocalNode {
  std::uint64_t key;
  std::shared_ptr<const void> value;
  Locals rest;
  mutable std::atomic<std::size_t> references{0};
};

namespace {

const LocalNode* find_node(const LocalNode* node, std::uint64_t key) noexcept {
  while (node != nullptr && node->key != key) node = node->rest.first();
  return node;
}

/// Returns the list without the node `old`, so that setting a `Local` repeatedly does not grow the
/// list.
Locals without(const LocalNode* first, const LocalNode* old) {
  if (old == nullptr) return Locals(first);
  if (first == old) return first->rest;
  return Locals(new LocalNode{first->key, first->value, without(first->rest.first(), old)});
}

}  // namespace

void Locals::retain(const LocalNode& node) noexcept {
  node.references.fetch_add(1, std::memory_order_relaxed);
}

void Locals::release(const LocalNode& node) noexcept {
  // Partner: this same operation on other threads. Every use of the node happens before its
  // deletion.
  if (node.references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete &node;
}

std::uint64_t Locals::new_key() noexcept {
  static constinit std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

const void* Locals::find(std::uint64_t key) noexcept {
  const LocalNode* node = find_node(current_locals, key);
  return node != nullptr ? node->value.get() : nullptr;
}

Locals Locals::with(std::uint64_t key, std::shared_ptr<const void> value) {
  return Locals(new LocalNode{key, std::move(value),
                              without(current_locals, find_node(current_locals, key))});
}

// NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
TaskWithLocals::TaskWithLocals(TaskWithLocals&& other)
    : site_(other.site_),
      repeats_(other.repeats_),
      locals_(
          without(other.locals_.first(), find_node(other.locals_.first(), Locals::priority_key))) {
  TICKLOOP_ASSERT(other.init_ != nullptr);
  other.init_->fill(task_, site_);
  has_task_ = true;
}

TaskWithLocals::~TaskWithLocals() {
  const EnteredLocals entered(locals_);
  if (has_task_) task_.destroy();
}

void TaskWithLocals::operator()() {
  const EnteredLocals entered(locals_);
  has_task_ = repeats_;
  repeats_ ? task_.call() : task_.run();
}

}  // namespace tickloop::detail
