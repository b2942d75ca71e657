// Lets the promises of another library, such as a script engine's, use the loop's reports of
// unhandled rejections. Loop thread only.
#pragma once

#include <exception>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

/// Make one when a foreign promise is rejected without a handler, and keep it with that promise.
/// The loop reports `reason` when it would report a promise of its own. Destroying this does not
/// take the report back.
class ForeignRejection {
 public:
  explicit ForeignRejection(std::exception_ptr reason)
      : promise_(Promise<void>::reject(std::move(reason))) {}

  /// The foreign promise has got a handler. Before the report, this withdraws it. After it, the
  /// loop calls its `on_rejection_handled` hook.
  void handled() const { detail::Access::state(promise_).mark_handled(); }

 private:
  Promise<void> promise_;
};

}  // namespace tickloop
