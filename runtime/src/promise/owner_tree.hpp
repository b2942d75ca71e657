// A loop's owners, and the cancellations and destructions that are under way. Loop thread only.
#pragma once

#include <array>
#include <exception>
#include <unordered_set>

#include "tickloop/detail/promise/owner.hpp"

namespace tickloop::detail {

class OwnerTree final : Microtask {
 public:
  struct RecentError {
    using Key = std::array<std::uint64_t, 6>;
    Key key{};
    std::exception_ptr reason;
  };

  explicit OwnerTree(PromiseContext& context) noexcept : Microtask(Site()) {
    context.owners = this;
    context.running = &outermost_;
  }

  Owner root;
  /// Owns the writes and other waits that only their own token can cancel. This owner is outside
  /// the tree.
  Owner nobody;
  /// Runs a microtask in a later task, after timers have had their turn.
  void (*run_later)(Microtask&) noexcept = nullptr;
  /// Set when the first origin is recorded, so that programs which record none do not link the
  /// code.
  void (*print_origin)(const std::exception_ptr&) noexcept = nullptr;
  /// True while an owner's tokens are being stopped. Writes that they end count as cancelled work.
  bool is_stopping = false;
  std::array<RecentError, 16> recent_errors;

 private:
  friend class Owner;
  friend void destroy_dying_owners() noexcept;

  /// One call of `destroy_work`. A destructor may start a nested call.
  struct Batch {
    std::unordered_set<const Owner*> deleted;
    Batch* outer;
    int depth;
  };

  void run() override;
  void drop() noexcept override {}
  void tell(List<Owner, OwnerTree>& owners, bool in_later_task) noexcept;
  void tell_later(Owner& owner) noexcept;
  void destroy_dying() noexcept;

  RunningCode outermost_{&root, nullptr, nullptr};
  /// Cancelled owners whose work is to be notified now (`fresh_`) or in a later task (`later_`).
  List<Owner, OwnerTree> fresh_;
  List<Owner, OwnerTree> later_;
  /// Owners that have ended, but still have work that could not be destroyed yet.
  List<Owner, OwnerTree> dying_;
  Batch* batch_ = nullptr;
};

/// Whether work that was spawned in `scope` waits for `work`, directly or not.
bool holds_up_a_member(const Work& work, const Owner& scope);

/// Wraps `microtask` as work of `owner`, and returns the wrapper to queue instead. The wrapper
/// becomes the maker of `promise`, unless that is null. If this throws, `microtask` is dropped.
Microtask& owned_step(Microtask& microtask, Owner& owner, PromiseState* promise);

/// A microtask that is a member of `object` and calls its `Step`. Destroying `object` removes the
/// microtask from its queue.
template <class T, void (T::*Step)() noexcept>
class MemberMicrotask final : public Microtask {
 public:
  MemberMicrotask(T& object, Site origin) noexcept : Microtask(origin), object_(object) {}
  ~MemberMicrotask() { try_unlink(); }

  void run() override { (object_.*Step)(); }
  void drop() noexcept override {}
  const char* listed_as() const noexcept override { return nullptr; }

 private:
  T& object_;
};

}  // namespace tickloop::detail
