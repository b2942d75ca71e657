// The library's access to the private parts of its public types.
#pragma once

#include <utility>

namespace tickloop::detail {

class Dispatch;
class Guest;
class Inbox;
class LoopParts;
class Probe;
class ScopeCore;
class ScopedCall;
class SemaphoreCore;
class StackSampler;
class UserWatcher;
struct EventNode;
struct ObserverData;

/// Public types declare this as a friend.
struct Access {
  /// Calls a private constructor. Such constructors take an `Access` first, so that a user's braced
  /// initialiser never matches one.
  template <class Handle, class... Args>
  static Handle make(Args&&... args) {
    return Handle(Access{}, std::forward<Args>(args)...);
  }

  /// Returns the state of a `Promise` or a `Resolver`.
  template <class P>
  static auto& state(const P& promise) {
    return promise.state_.checked();
  }

  /// Returns the object behind any other handle.
  template <class Handle>
  static auto& core(const Handle& handle) {
    return handle.core();
  }
};

}  // namespace tickloop::detail
