#include "timers/timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace tickloop::detail {

void TimerWheel::add(TimePoint deadline, CallbackId id) {
  place(deadline, id);
  ++size_;
  if (deadline < earliest_.deadline) earliest_ = {deadline, id};
}

inline void TimerWheel::place(TimePoint deadline, CallbackId id) {
  const std::int64_t tick = deadline.time_since_epoch().count() >> tick_bits;
  if (tick <= cursor_) {
    current_.push_back({{deadline, id}, arrivals_++});
    std::push_heap(current_.begin(), current_.end());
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

std::size_t TimerWheel::first_slot() const noexcept {
  for (std::size_t level = 0; level < level_count; ++level) {
    if (occupied_[level] != 0) {
      return level * slots_per_level + static_cast<std::size_t>(std::countr_zero(occupied_[level]));
    }
  }
  return slots_.size();
}

TimerQueue TimerWheel::empty_slot(std::size_t index) noexcept {
  occupied_[index / slots_per_level] &= ~(std::uint64_t{1} << index % slots_per_level);
  slots_[index].earliest = {never};
  slots_[index].sorted_up_to = TimePoint::min();
  return std::move(slots_[index].entries);
}

void TimerWheel::collect(TimePoint now, TimerQueue& due) {
  if (now < earliest()) return;
  while (true) {
    spread();
    for (; !current_.empty() && current_.front().deadline <= now; pop_current()) {
      // A cleared id would make a batch look longer, and so change the order of other callbacks.
      if (still_set(current_.front().id)) due.push(heap_, current_.front());
    }
    const std::size_t index = first_slot();
    if (!current_.empty() || index == slots_.size() || slots_[index].earliest.deadline > now) break;
    // All other slots hold later ticks, so they stay valid wherever in this one the cursor goes.
    cursor_ = slots_[index].earliest.deadline.time_since_epoch().count() >> tick_bits;
    spreading_ = empty_slot(index);
  }
  drop_cleared_front();
}

void TimerWheel::pop_current() noexcept {
  std::pop_heap(current_.begin(), current_.end());
  current_.pop_back();
  --size_;
  if (current_.empty() && current_.capacity() * sizeof(Numbered) > idle_reserve_bytes)
    current_ = std::vector<Numbered>();
}

void TimerWheel::spread() {
  for (; !spreading_.empty(); spreading_.pop()) {
    const auto [deadline, id] = spreading_.front();
    if (still_set(id)) {
      place(deadline, id);
    } else {
      --size_;
    }
  }
}

void TimerWheel::find_earliest() noexcept {
  if (!spreading_.empty()) return;
  const std::size_t index = first_slot();
  if (!current_.empty()) {
    earliest_ = current_.front();
  } else {
    earliest_ = index == slots_.size() ? TimerEntry{never} : slots_[index].earliest;
  }
}

[[gnu::noinline]] void TimerWheel::sweep() noexcept {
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

void TimerWheel::sweep_slot(std::size_t index) noexcept {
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

[[gnu::noinline]] void TimerWheel::drop_cleared_front() noexcept {
  if (mostly_cleared()) sweep();
  while (!current_.empty() && !still_set(current_.front().id)) pop_current();
  for (std::size_t index = first_slot(); current_.empty() && index != slots_.size();
       index = first_slot()) {
    if (!still_set(slots_[index].earliest.id)) drop_cleared_front_of(index);
    if (!slots_[index].entries.empty()) break;
  }
  find_earliest();
}

void TimerWheel::drop_cleared_front_of(std::size_t index) noexcept {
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

}  // namespace tickloop::detail
