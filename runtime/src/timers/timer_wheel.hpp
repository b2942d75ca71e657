// Keeps ids in the order of their deadlines, and of their arrival where those tie. Loop thread
// only.
//
// A hierarchical wheel holds what is still ahead, so that adding is O(1). The tick that has come is
// put in exact order by a heap. An id that was cleared is not looked for. It is skipped when
// met, dropped when it is the earliest, and swept out with the rest once three in four are cleared.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "timers/callback_table.hpp"

namespace tickloop::detail {

struct TimerEntry {
  TimePoint deadline;
  CallbackId id;
};

using TimerQueue = BlockQueue<TimerEntry, 512>;

class TimerWheel {
 public:
  TimerWheel(Heap& heap, const CallbackTable& table) noexcept : heap_(heap), table_(table) {}

  void add(TimePoint deadline, CallbackId id);
  /// An id that may be in the wheel has ended.
  void note_cleared(CallbackId id) noexcept {
    ++cleared_;
    if (id == earliest_.id || mostly_cleared()) [[unlikely]]
      drop_cleared_front();
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  /// No deadline is earlier. It is that of a cleared id only if the next would take long to find.
  [[nodiscard]] TimePoint earliest() const noexcept { return earliest_.deadline; }

  /// Moves the ids that are due at `now` to `due`, in order.
  void collect(TimePoint now, TimerQueue& due);

 private:
  /// A tick is about a quarter of a millisecond.
  static constexpr int tick_bits = 18;
  static constexpr int slot_bits = 6;
  static constexpr std::size_t slots_per_level = 1U << slot_bits;
  static constexpr std::size_t level_count = (63 - tick_bits + slot_bits - 1) / slot_bits;

  struct Numbered : TimerEntry {
    std::uint64_t arrival;

    /// The greatest is due first.
    bool operator<(const Numbered& other) const noexcept {
      return deadline != other.deadline ? deadline > other.deadline : arrival > other.arrival;
    }
  };

  struct Slot {
    TimerQueue entries;
    TimerEntry earliest{never};
    /// The last entry's deadline if they are in order, as timeouts of one length are; else `never`.
    TimePoint sorted_up_to = TimePoint::min();
  };

  [[nodiscard]] bool mostly_cleared() const noexcept { return cleared_ * 4 > size_ * 3; }
  [[nodiscard]] bool still_set(CallbackId id) const noexcept {
    return cleared_ == 0 || table_.live(id);
  }
  void place(TimePoint deadline, CallbackId id);
  [[nodiscard]] std::size_t first_slot() const noexcept;
  TimerQueue empty_slot(std::size_t index) noexcept;
  void pop_current() noexcept;
  void spread();

  /// Removes every id that has been cleared.
  void sweep() noexcept;
  void sweep_slot(std::size_t index) noexcept;
  void drop_cleared_front() noexcept;
  void drop_cleared_front_of(std::size_t index) noexcept;
  void find_earliest() noexcept;

  Heap& heap_;
  const CallbackTable& table_;
  TimerEntry earliest_{never};
  /// Entries up to this tick are in `current_`. A later one is at the level of the highest group of
  /// bits in which its tick differs from this.
  std::int64_t cursor_ = 0;
  std::size_t size_ = 0;
  std::size_t cleared_ = 0;
  /// A heap.
  std::vector<Numbered> current_;
  std::uint64_t arrivals_ = 0;
  /// The entries of a slot that is being spread; not empty only after running out of memory.
  TimerQueue spreading_;
  std::array<std::uint64_t, level_count> occupied_{};
  std::array<Slot, level_count * slots_per_level> slots_;
};

}  // namespace tickloop::detail
