// The values of all `Local`s, as one piece of code sees them. Any thread.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace tickloop::detail {

/// An immutable, reference-counted list with one node for each `Local` that has a value.
struct LocalNode;

/// The running code's `Local` values. Null if there are none, so most code needs only a null check.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local const LocalNode* current_locals;

/// A counted reference to a list of values, by default the running code's list.
class Locals {
 public:
  [[gnu::always_inline]] explicit Locals(const LocalNode* first = current_locals) noexcept
      : first_(first) {
    if (first != nullptr) [[unlikely]]
      retain(*first);
  }
  Locals(const Locals& other) noexcept : Locals(other.first_) {}
  Locals& operator=(const Locals&) = delete;
  [[gnu::always_inline]] ~Locals() {
    if (first_ != nullptr) [[unlikely]]
      release(*first_);
  }

  [[nodiscard]] const LocalNode* first() const noexcept { return first_; }

  /// The key for the priority of a `post_task`. The priority is inherited across awaits and
  /// microtasks, but not by other tasks.
  static constexpr std::uint64_t priority_key = 0;
  /// Returns a key that no other `Local` has had.
  static std::uint64_t new_key() noexcept;
  /// Returns the running code's value for `key`, or null.
  static const void* find(std::uint64_t key) noexcept;
  /// Returns the running code's values, with `value` for `key`.
  static Locals with(std::uint64_t key, std::shared_ptr<const void> value);

 private:
  static void retain(const LocalNode& node) noexcept;
  static void release(const LocalNode& node) noexcept;

  const LocalNode* first_;
};

/// Makes `locals` the running code's values for the lifetime of this guard. The guard holds its own
/// reference, since the running code may destroy the object that the values came from.
class EnteredLocals {
 public:
  explicit EnteredLocals(const Locals& locals) noexcept
      : own_(locals), outer_(std::exchange(current_locals, locals.first())) {}
  EnteredLocals(const EnteredLocals&) = delete;
  EnteredLocals& operator=(const EnteredLocals&) = delete;
  ~EnteredLocals() { current_locals = outer_; }

 private:
  Locals own_;
  const LocalNode* outer_;
};

/// Returns a callable that calls `callable` with the values that the running code has now.
template <class F>
auto carry_locals(F&& callable) {
  return [locals = Locals(), own = std::forward<F>(callable)]<class... Args>(
             Args&&... args) mutable -> decltype(auto) {
    const EnteredLocals entered(locals);
    return own(std::forward<Args>(args)...);
  };
}

}  // namespace tickloop::detail
