// Ways to wait for microseconds without sleeping, and to learn when that pays. Any thread.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/cpu.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

inline std::int64_t cycles_after(Duration length) noexcept {
  return cycles() + rough_cycles(length);
}

/// Spins without touching shared memory. The barrier keeps the processor from speculating past the
/// loop and fetching the cache line that the caller means to leave alone.
inline void pause_for(Duration length) noexcept {
  for (const std::int64_t end = cycles_after(length); cycles() < end;) relax();
  stop_speculation();
}

/// Whether another thread of this process can run while the caller does.
bool has_second_cpu() noexcept;

/// Set when this thread wakes another thread, whose answer will be delayed by that wake-up.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local bool woke_a_thread;

/// Spins before a sleep while that pays off, and backs off when it does not. Only a short spin
/// costs less than a sleep. A long spin, made after waking another thread, lets two threads that
/// both sleep between messages discover that they could spin instead.
class Spinner {
 public:
  explicit Spinner(bool allowed) noexcept : allowed_(allowed && has_second_cpu()) {}

  bool is_allowed() const noexcept { return allowed_; }

  template <class F>
  bool spin(const F& done) {
    const Duration limit = woke_a_thread ? for_an_answer : briefly;
    woke_a_thread = false;
    if (!allowed_) return false;
    if (skips_left_ > 0) {
      --skips_left_;
      return false;
    }
    const std::int64_t start = cycles();
    bool found = done();
    for (; !found && cycles() - start < rough_cycles(limit); found = done()) relax();
    if (!found) skips_left_ = skips_;
    const bool paid = found && cycles() - start < rough_cycles(briefly);
    skips_ = paid ? skips_ / 2 : std::min(skips_ * 2 + 1, most_skips);
    return found;
  }

 private:
  static constexpr Duration briefly = 5us;
  static constexpr Duration for_an_answer = 30us;
  static constexpr int most_skips = 255;

  bool allowed_;
  int skips_ = 0;
  int skips_left_ = 0;
};

/// Two threads that take turns to write one cache line both run at the speed of cache misses. This
/// class pauses one of them briefly. It keeps pausing while the other thread makes enough progress
/// during the pauses, and backs off otherwise.
class AdaptivePause {
 public:
  /// `progress()` counts the other thread's work. A pause pays off if the count rises by
  /// `worth_it`.
  template <class F>
  void if_it_pays(const F& progress, std::uint64_t worth_it, Duration length = 8us) noexcept {
    if (--countdown_ != 0) return;
    const std::uint64_t before = progress();
    pause_for(length);
    if (progress() - before >= worth_it) {
      interval_ = 1;
    } else if (interval_ < rarest) {
      interval_ *= 4;
    }
    countdown_ = interval_;
  }

 private:
  static constexpr std::uint32_t rarest = 256;

  std::uint32_t countdown_ = 1;
  std::uint32_t interval_ = 1;
};

}  // namespace tickloop::detail
