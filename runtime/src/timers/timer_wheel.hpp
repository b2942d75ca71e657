// Keeps ids in order of deadline, and in order of insertion for equal deadlines. Loop thread only.
//
// A hierarchical wheel holds the future ticks, so that adding is O(1). A heap puts the current tick
// in exact order. Cleared ids are removed lazily: one is skipped when it is reached, and dropped
// when it is the earliest, and all are swept out once three ids in four are cleared.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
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

  void add(TimePoint deadline, CallbackId id) {
    place(deadline, id);
    ++size_;
    if (deadline < earliest_.deadline) earliest_ = {deadline, id};
  }

  /// Called when an id that may be in the wheel has ended.
  void note_cleared(CallbackId id) noexcept {
    ++cleared_;
    if (id == earliest_.id || mostly_cleared()) [[unlikely]]
      drop_cleared_front();
  }

  bool empty() const noexcept { return size_ == 0; }
  /// A lower bound on all deadlines. It belongs to a cleared id only if the next live id would take
  /// long to find.
  TimePoint earliest() const noexcept { return earliest_.deadline; }

  /// Moves the ids that are due at `now` to `due`, in order.
  void collect(TimePoint now, TimerQueue& due) {
    if (now < earliest()) return;
    while (true) {
      spread();
      if (latest_current_ <= now) collect_all_current(due);
      for (; !current_.empty() && current_.front().deadline <= now; pop_current()) {
        // A cleared id would make a batch look longer, and so change the order of other callbacks.
        if (still_set(current_.front().id)) due.push(heap_, current_.front());
      }
      const std::size_t index = first_slot();
      if (!current_.empty() || index == slots_.size() || slots_[index].earliest.deadline > now)
        break;
      // All other slots hold later ticks, so they stay valid as the cursor moves within this one.
      cursor_ = slots_[index].earliest.deadline.time_since_epoch().count() >> tick_bits;
      spreading_ = empty_slot(index);
    }
    drop_cleared_front();
  }

 private:
  /// A tick is about a quarter of a millisecond.
  static constexpr int tick_bits = 18;
  static constexpr int slot_bits = 6;
  static constexpr std::size_t slots_per_level = 1U << slot_bits;
  static constexpr std::size_t level_count = (63 - tick_bits + slot_bits - 1) / slot_bits;

  struct Numbered : TimerEntry {
    std::uint64_t arrival;

    /// Reversed, so that the entry that is due first is at the top of the max-heap.
    bool operator<(const Numbered& other) const noexcept {
      return deadline != other.deadline ? deadline > other.deadline : arrival > other.arrival;
    }
  };

  struct Slot {
    TimerQueue entries;
    TimerEntry earliest{never};
    /// The last entry's deadline if the entries are sorted, as timeouts of one length are;
    /// otherwise `never`.
    TimePoint sorted_up_to = TimePoint::min();
  };

  bool mostly_cleared() const noexcept { return cleared_ * 4 > size_ * 3; }
  bool still_set(CallbackId id) const noexcept { return cleared_ == 0 || table_.live(id); }
  void place(TimePoint deadline, CallbackId id) {
    const std::int64_t tick = deadline.time_since_epoch().count() >> tick_bits;
    if (tick <= cursor_) {
      current_.push_back({{deadline, id}, arrivals_++});
      std::push_heap(current_.begin(), current_.end());
      latest_current_ = std::max(latest_current_, deadline);
      return;
    }
    const auto difference = static_cast<std::uint64_t>(tick ^ cursor_);
    const auto level = static_cast<std::size_t>(63 - std::countl_zero(difference)) / slot_bits;
    const std::size_t position =
        static_cast<std::size_t>(tick >> (level * slot_bits)) % slots_per_level;
    Slot& slot = slots_[level * slots_per_level + position];
    TimerEntry& entry = slot.entries.reserve(heap_);
    entry.deadline = deadline;
    entry.id = id;
    slot.entries.commit();
    if (deadline < slot.earliest.deadline) slot.earliest = {deadline, id};
    slot.sorted_up_to = deadline >= slot.sorted_up_to ? deadline : never;
    occupied_[level] |= std::uint64_t{1} << position;
  }

  std::size_t first_slot() const noexcept {
    for (std::size_t level = 0; level < level_count; ++level) {
      if (occupied_[level] != 0) {
        return level * slots_per_level +
               static_cast<std::size_t>(std::countr_zero(occupied_[level]));
      }
    }
    return slots_.size();
  }

  TimerQueue empty_slot(std::size_t index) noexcept {
    occupied_[index / slots_per_level] &= ~(std::uint64_t{1} << index % slots_per_level);
    slots_[index].earliest = {never};
    slots_[index].sorted_up_to = TimePoint::min();
    return std::move(slots_[index].entries);
  }

  void pop_current() noexcept {
    std::pop_heap(current_.begin(), current_.end());
    current_.pop_back();
    --size_;
    if (current_.empty() && current_.capacity() > 4096) current_ = std::vector<Numbered>();
  }

  /// Sorting is faster than popping the heap, above all for timeouts of one length. A sorted range
  /// is also a heap, so the rest stays valid if memory runs out. The last entry is left for
  /// `pop_current`.
  void collect_all_current(TimerQueue& due) {
    if (current_.size() < 2) return;
    if (!std::is_sorted(current_.rbegin(), current_.rend()))
      std::sort(current_.rbegin(), current_.rend());
    auto next = current_.begin();
    const OnExit erase([&] {
      size_ -= static_cast<std::size_t>(next - current_.begin());
      current_.erase(current_.begin(), next);
    });
    for (; next + 1 != current_.end(); ++next) {
      if (still_set(next->id)) due.push(heap_, *next);
    }
  }

  void spread() {
    for (; !spreading_.empty(); spreading_.pop()) {
      const auto [deadline, id] = spreading_.front();
      if (still_set(id)) {
        place(deadline, id);
      } else {
        --size_;
      }
    }
  }

  /// Removes every id that has been cleared.
  void sweep() noexcept {
    cleared_ = 0;
    size_ -=
        std::erase_if(current_, [this](const TimerEntry& entry) { return !table_.live(entry.id); });
    std::make_heap(current_.begin(), current_.end());
    for (std::size_t level = 0; level < level_count; ++level) {
      for (std::uint64_t bits = occupied_[level]; bits != 0; bits &= bits - 1) {
        sweep_slot(level * slots_per_level + static_cast<std::size_t>(std::countr_zero(bits)));
      }
    }
  }

  void sweep_slot(std::size_t index) noexcept {
    Slot& slot = slots_[index];
    TimerEntry earliest{never};
    size_ -= slot.entries.keep_if([&](const TimerEntry& entry) {
      const bool live = table_.live(entry.id);
      if ((live ? entry.deadline : never) < earliest.deadline) earliest = entry;
      return live;
    });
    slot.earliest = earliest;
    if (slot.entries.empty()) empty_slot(index);
  }

  [[gnu::noinline]] void drop_cleared_front() noexcept {
    if (mostly_cleared()) sweep();
    while (!current_.empty() && !still_set(current_.front().id)) pop_current();
    for (std::size_t index = first_slot(); current_.empty() && index != slots_.size();
         index = first_slot()) {
      if (!still_set(slots_[index].earliest.id)) drop_cleared_front_of(index);
      if (!slots_[index].entries.empty()) break;
    }
    find_earliest();
  }

  void drop_cleared_front_of(std::size_t index) noexcept {
    constexpr std::size_t longest_search = 256;
    Slot& slot = slots_[index];
    if (slot.sorted_up_to == never) {
      if (slot.entries.size() <= longest_search) sweep_slot(index);
      return;
    }
    for (; !slot.entries.empty() && !table_.live(slot.entries.front().id); --size_)
      slot.entries.pop();
    if (slot.entries.empty()) {
      empty_slot(index);
    } else {
      slot.earliest = slot.entries.front();
    }
  }

  void find_earliest() noexcept {
    if (!spreading_.empty()) return;
    const std::size_t index = first_slot();
    if (!current_.empty()) {
      earliest_ = current_.front();
    } else {
      earliest_ = index == slots_.size() ? TimerEntry{never} : slots_[index].earliest;
    }
  }

  Heap& heap_;
  const CallbackTable& table_;
  TimerEntry earliest_{never};
  /// Entries up to this tick are in `current_`. A later entry is at the level of the highest group
  /// of bits in which its tick differs from the cursor.
  std::int64_t cursor_ = 0;
  std::size_t size_ = 0;
  std::size_t cleared_ = 0;
  /// A heap.
  std::vector<Numbered> current_;
  /// No entry of `current_` is later.
  TimePoint latest_current_ = TimePoint::min();
  std::uint64_t arrivals_ = 0;
  /// The entries of a slot that is being redistributed. Left non-empty only if memory ran out.
  TimerQueue spreading_;
  std::array<std::uint64_t, level_count> occupied_{};
  std::array<Slot, level_count * slots_per_level> slots_;
};

}  // namespace tickloop::detail
