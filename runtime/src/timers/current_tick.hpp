// The timers that the wheel has reached, in the order of their deadlines to the nanosecond, and of
// their arrival where those tie. Loop thread only.
//
// A crowded tick is sorted all at once, in linear time. A few timers, and those that are set for a
// tick that has already come, go through a heap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/block_queue.hpp"
#include "timers/callback_table.hpp"

namespace tickloop::detail {

struct TimerEntry {
  TimePoint deadline;
  CallbackId id;
};

using TimerQueue = BlockQueue<TimerEntry, 512>;

class CurrentTick {
 public:
  /// A tick is 2^18 ns, about a quarter of a millisecond.
  static constexpr int bits = 18;

  [[nodiscard]] bool empty() const noexcept { return sorted_.empty() && heap_.empty(); }
  [[nodiscard]] const TimerEntry& front() const noexcept {
    return sorted_comes_first() ? sorted_.back() : heap_.front();
  }

  void add(TimePoint deadline, CallbackId id);
  /// Copies `entries`, which share a tick, into this, which is empty. Does not, and says so, if
  /// they are so few that to `add` them is quicker.
  bool fill_if_many(const TimerQueue& entries);
  void pop() noexcept;
  /// Gives their number.
  std::size_t remove_cleared(const CallbackTable& table) noexcept;

 private:
  struct Numbered : TimerEntry {
    std::uint64_t arrival;
  };

  /// All of `sorted_` arrived before any of `heap_`.
  [[nodiscard]] bool sorted_comes_first() const noexcept {
    return heap_.empty() || (!sorted_.empty() && sorted_.back().deadline <= heap_.front().deadline);
  }

  /// The next is at the back.
  std::vector<TimerEntry> sorted_;
  std::vector<TimerEntry> half_sorted_;
  std::vector<Numbered> heap_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace tickloop::detail
