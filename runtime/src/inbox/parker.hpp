// Puts the loop to sleep, and wakes it from any thread.
//
// The sleeper announces sleep, fences and checks for work again. A waker publishes work, fences and
// checks for a sleeper. Whichever fence comes second sees the other side's store, so no wake-up is
// lost, and only a post to a sleeper makes a system call.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "base/atomics.hpp"
#include "base/process.hpp"
#include "base/spinning.hpp"

namespace tickloop::detail {

class alignas(cache_line) Parker {
 public:
  /// Sleeps until `unpark` or the time that `deadline()` returns, unless `has_work()`. Both are
  /// called after the fence. May return early.
  template <class F, class G>
  void park(const F& has_work, const G& deadline) {
    announce(on_futex);
    if (!has_work()) futex_wait(state_, on_futex, deadline());
    state_.store(awake, std::memory_order_relaxed);
  }

  // Loop thread: `park` split in two, for a sleep in the loop's epoll or the application's.

  /// Takes ownership of the eventfd that ends a sleep in epoll.
  void adopt_descriptor(int descriptor) noexcept {
    descriptor_ = descriptor;
    process_ = process_id();
    descriptor_users_.store(1, std::memory_order_release);  // Partner: `wake_by_descriptor`.
  }
  /// The last user closes the descriptor, because a waker may be just about to write to it.
  void release_descriptor() noexcept {
    // Partner: this operation on other threads. Every write happens before the close.
    if (descriptor_users_.fetch_sub(1, std::memory_order_acq_rel) == 1) close(descriptor_);
  }

  /// A child of `fork` shares the loop's descriptors with its parent, and must leave them alone.
  bool inherited() const noexcept { return process_id() != process_; }

  /// Until `end_descriptor_wait`, a post makes the descriptor readable. The caller must look for
  /// work again before it sleeps.
  void begin_descriptor_wait() noexcept { announce(on_descriptor); }
  void end_descriptor_wait() noexcept {
    if (state_.exchange(awake, std::memory_order_relaxed) == awake) ++wake_ups_owed_;
  }
  /// Clears the readiness that posts have caused. Needed when the application waits on the epoll
  /// set, because the application does not consume the set's events.
  void drain_wake_ups() noexcept {
    eventfd_t count = 0;
    if (wake_ups_owed_ != 0 && !inherited() && eventfd_read(descriptor_, &count) == 0)
      wake_ups_owed_ -= std::min(count, wake_ups_owed_);
  }

  /// Any thread, after it has published work.
  void unpark() noexcept {
    full_fence();  // Partner: `announce`.
    unpark_after_fence();
  }

  /// Like `unpark`, for a caller whose own sequentially consistent write has served as the fence.
  /// If `can_wait` is true, a napping loop is left to wake by itself.
  void unpark_after_fence(bool can_wait = false) noexcept {
    // Partner: `announce`.
    if (state_.load(std::memory_order_seq_cst) != awake &&
        !(can_wait && naps_.load(std::memory_order_relaxed)))
      wake();
  }

  /// Loop thread, while awake. Sets whether the next sleep is a nap, that is, a very short one.
  void set_napping(bool naps) noexcept { naps_.store(naps, std::memory_order_relaxed); }

 private:
  static constexpr std::uint32_t awake = 0;
  static constexpr std::uint32_t on_futex = 1;
  static constexpr std::uint32_t on_descriptor = 2;

  void announce(std::uint32_t place) noexcept {
    state_.store(place, std::memory_order_release);  // Partner: `wake`, which needs the descriptor.
    full_fence();                                    // Partner: `unpark`.
  }

  [[gnu::noinline]] void wake() noexcept {
    // Partner: `announce`.
    const std::uint32_t place = state_.exchange(awake, std::memory_order_seq_cst);
    if (place == on_futex) futex_wake(state_, 1);
    if (place == on_descriptor) wake_by_descriptor();
  }

  void wake_by_descriptor() noexcept {
    std::uint32_t users = descriptor_users_.load(std::memory_order_relaxed);
    // Partner: `adopt_descriptor`.
    while (users != 0 &&
           !descriptor_users_.compare_exchange_weak(users, users + 1, std::memory_order_acquire)) {
    }
    if (users == 0) return;
    if (!inherited()) eventfd_write(descriptor_, 1);
    woke_a_thread = true;
    release_descriptor();
  }

  Atomic<std::uint32_t> state_{awake};
  Atomic<bool> naps_{false};
  Atomic<std::uint32_t> descriptor_users_{0};
  int descriptor_ = -1;
  pid_t process_ = 0;
  /// Wake-ups not yet read. A count, since a waker may have claimed one and not yet written it.
  std::uint64_t wake_ups_owed_ = 0;
};

}  // namespace tickloop::detail
