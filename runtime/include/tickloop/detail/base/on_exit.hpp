// Bookkeeping that must happen even when a callback throws.
#pragma once

#include <utility>

namespace tickloop::detail {

template <class F>
class OnExit {
 public:
  explicit OnExit(F action) : action_(std::move(action)) {}
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;
  ~OnExit() { action_(); }

 private:
  F action_;
};

}  // namespace tickloop::detail
