// A stack of objects that wait to be reused. Any thread.
#pragma once

#include <cstddef>

#include "base/atomics.hpp"

namespace tickloop::detail {

/// Items are chained through their member `Next`. No call ever waits: one thread pops at a time,
/// and a concurrent `pop` returns null.
template <class T, T* T::* Next>
class SharedStack {
 public:
  void push(T& item) noexcept {
    size_.fetch_add(1, std::memory_order_relaxed);
    item.*Next = top_.load(std::memory_order_relaxed);
    // Partner: `pop`.
    while (!top_.compare_exchange_weak(item.*Next, &item, std::memory_order_release,
                                       std::memory_order_relaxed)) {
    }
  }

  T* pop() noexcept {
    if (popping_.exchange(true, std::memory_order_acquire)) return nullptr;  // Partner: below.
    T* top = top_.load(std::memory_order_acquire);                           // Partner: `push`.
    while (top != nullptr && !top_.compare_exchange_weak(top, top->*Next, std::memory_order_acquire,
                                                         std::memory_order_acquire)) {
    }
    popping_.store(false, std::memory_order_release);
    if (top != nullptr) size_.fetch_sub(1, std::memory_order_relaxed);
    return top;
  }

  std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }

 private:
  Atomic<T*> top_{nullptr};
  Atomic<std::size_t> size_{0};
  Atomic<bool> popping_{false};
};

}  // namespace tickloop::detail
