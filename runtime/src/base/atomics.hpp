// The inbox uses atomics and the futex only through this header. The race tests put their own
// version of it first on the include path, and so run the real code under a scheduler.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tickloop/time.hpp"

namespace tickloop::detail {

inline constexpr std::size_t cache_line = 128;  // Processors fetch 64-byte lines in pairs.

template <class T>
using Atomic = std::atomic<T>;

inline void full_fence() noexcept { std::atomic_thread_fence(std::memory_order_seq_cst); }

/// Blocks while `word` holds `expected`, until `deadline` at the latest. May return early.
/// Returns false if it ended because the deadline came.
bool futex_wait(Atomic<std::uint32_t>& word, std::uint32_t expected, TimePoint deadline) noexcept;
void futex_wake(Atomic<std::uint32_t>& word, int threads) noexcept;

}  // namespace tickloop::detail
