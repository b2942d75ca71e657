// How inline code hands a coroutine or a handler to the `Owner` of the running code, such as a
// `Scope`. Code without an owner pays one test of a pointer. Loop thread only.
#pragma once

#include <cstdint>

#include "tickloop/detail/promise/context.hpp"

namespace tickloop::detail {

/// Code that has yet to run, or what such code needs, as an `Owner` sees it.
class Continuation : public Link {
 public:
  /// Makes sure that it is not run, and destroys nothing.
  virtual void withdraw() noexcept = 0;
  virtual void destroy() noexcept = 0;
  /// Whether it holds the captures of a coroutine, which is the next in order of birth.
  [[nodiscard]] virtual bool holds_captures() const noexcept { return false; }

  Owner* owner = nullptr;
  /// Continuations are destroyed youngest first, as a stack unwinds.
  std::uint64_t birth = 0;

 protected:
  ~Continuation();
};

/// While this lives, `owner` is the owner of the running code. It may be null.
class EnteredOwner {
 public:
  explicit EnteredOwner(Owner* owner) noexcept;
  EnteredOwner(const EnteredOwner&) = delete;
  EnteredOwner& operator=(const EnteredOwner&) = delete;
  ~EnteredOwner();

 private:
  Owner* owner_;
  Owner* outer_;
};

// Each of these gives what to queue or attach in place of `microtask`.

Microtask& adopt(Owner& owner, Microtask& microtask, std::uint64_t birth,
                 const PromiseState* promise);
Microtask& adopt_or_drop(Microtask& microtask);

/// For a coroutine that suspends, and will settle `promise`. If this throws, `microtask` is
/// untouched.
[[gnu::always_inline]] inline Microtask& owned(PromiseContext& context, Microtask& microtask,
                                               std::uint64_t birth, const PromiseState* promise) {
  if (context.owner == nullptr) [[likely]]
    return microtask;
  return adopt(*context.owner, microtask, birth, promise);
}

/// For one that is new. If this throws, `microtask` is dropped.
[[gnu::always_inline]] inline Microtask& owned(Microtask& microtask) {
  if (current_context->owner == nullptr) [[likely]]
    return microtask;
  return adopt_or_drop(microtask);
}

/// For one that must not be lost: without memory to adopt it, it goes without an owner.
Microtask& owned_if_possible(Microtask& microtask, std::uint64_t birth,
                             const PromiseState* promise = nullptr) noexcept;

/// The same for the running one, which queues or attaches itself once more.
Microtask& owned_again(Microtask& microtask) noexcept;

}  // namespace tickloop::detail
