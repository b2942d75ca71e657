// Lets the promises of another library, such as a script engine's, use the loop's reports of
// unhandled rejections. Loop thread only.
#pragma once

#include <exception>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

/// Create one when a foreign promise is rejected without a handler, and keep it with that promise.
/// The loop reports `reason` when it would report a promise of its own. Destroying this object does
/// not withdraw the report.
class ForeignRejection {
 public:
  explicit ForeignRejection(std::exception_ptr reason)
      : promise_(Promise<void>::reject(std::move(reason))) {}

  /// Call this when the foreign promise gets a handler. If the rejection has not been reported yet,
  /// it never is. Otherwise the loop calls its `on_rejection_handled` hook.
  void handled() const { detail::Access::state(promise_).mark_handled(); }

 private:
  Promise<void> promise_;
};

}  // namespace tickloop
