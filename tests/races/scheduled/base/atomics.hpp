// Takes the place of the library's atomics.hpp: before each atomic operation, a seeded scheduler
// picks which thread goes on. One thread runs at a time, so memory is sequentially consistent.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "races/scheduler.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

inline constexpr std::size_t cache_line = 128;

template <class T>
class Atomic {
 public:
  constexpr Atomic(T value) noexcept : value_(value) {}

  T load(std::memory_order) const noexcept { return step().load(); }
  void store(T value, std::memory_order) noexcept { step().store(value); }
  T exchange(T value, std::memory_order) noexcept { return step().exchange(value); }
  T fetch_add(T value, std::memory_order) noexcept { return step().fetch_add(value); }
  T fetch_sub(T value, std::memory_order) noexcept { return step().fetch_sub(value); }
  T fetch_or(T value, std::memory_order) noexcept { return step().fetch_or(value); }

  template <class... Orders>
  bool compare_exchange_strong(T& expected, T desired, Orders...) noexcept {
    return step().compare_exchange_strong(expected, desired);
  }
  template <class... Orders>
  bool compare_exchange_weak(T& expected, T desired, Orders...) noexcept {
    return compare_exchange_strong(expected, desired);
  }

  [[nodiscard]] T peek() const noexcept { return value_.load(); }

 private:
  std::atomic<T>& step() const noexcept {
    scheduler::step();
    return value_;
  }

  mutable std::atomic<T> value_;
};

inline void full_fence() noexcept {}

/// Never times out, so that no timeout can hide a lost wake-up.
inline bool futex_wait(Atomic<std::uint32_t>& word, std::uint32_t expected, TimePoint) noexcept {
  scheduler::step_before_sleep();
  if (word.peek() == expected) scheduler::block_on(&word);
  return true;
}

inline void futex_wake(Atomic<std::uint32_t>& word, int) noexcept {
  scheduler::step();
  scheduler::wake(&word);
}

}  // namespace tickloop::detail
