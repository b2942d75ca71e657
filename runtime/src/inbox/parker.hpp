// Puts the loop to sleep, and wakes it from any thread.
//
// The loop announces sleep, fences and looks for work again. A producer publishes, fences and looks
// for a sleeper. Whichever fence comes second sees the other side's store, so no wake-up is lost,
// and only a post to a sleeper makes a system call.
#pragma once

#include <cstdint>

#include "tickloop/detail/sync.hpp"

namespace tickloop::detail {

class alignas(cache_line) Parker {
 public:
  /// Loop thread. Sleeps until `unpark` or `deadline`, unless `has_work()`. May return early.
  template <class F>
  void park(const F& has_work, TimePoint deadline) {
    announce(on_futex);
    if (!has_work()) futex_wait(state_, on_futex, deadline);
    state_.store(awake, std::memory_order_relaxed);
  }

  /// Any thread, after it has published work.
  void unpark() noexcept {
    full_fence();  // Partner: `announce`.
    if (state_.load(std::memory_order_relaxed) != awake) wake();
  }

 private:
  static constexpr std::uint32_t awake = 0;
  static constexpr std::uint32_t on_futex = 1;

  void announce(std::uint32_t place) noexcept {
    state_.store(place, std::memory_order_relaxed);
    full_fence();  // Partner: `unpark`.
  }

  void wake() noexcept {
    if (state_.exchange(awake, std::memory_order_relaxed) == on_futex) futex_wake(state_, 1);
  }

  Atomic<std::uint32_t> state_{awake};
};

}  // namespace tickloop::detail
