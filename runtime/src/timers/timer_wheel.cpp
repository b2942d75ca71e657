#include "timers/timer_wheel.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace tickloop::detail {
namespace {

constexpr auto due_later = [](const auto& left, const auto& right) {
  return left.deadline != right.deadline ? left.deadline > right.deadline
                                         : left.arrival > right.arrival;
};

}  // namespace

void TimerWheel::add(TimePoint deadline, CallbackId id) {
  place({deadline, id});
  ++size_;
  earliest_ = std::min(earliest_, deadline);
}

inline void TimerWheel::place(const Entry& entry) {
  const std::int64_t tick = entry.deadline.time_since_epoch().count() >> tick_bits;
  if (tick <= cursor_) {
    near_.push_back({entry, arrivals_++});
    std::ranges::push_heap(near_, due_later);
    return;
  }
  const auto difference = static_cast<std::uint64_t>(tick ^ cursor_);
  const auto level = static_cast<std::size_t>(63 - std::countl_zero(difference)) / slot_bits;
  const std::size_t position =
      static_cast<std::size_t>(tick >> (level * slot_bits)) % slots_per_level;
  Slot& slot = slots_[level * slots_per_level + position];
  slot.entries.push(heap_, entry);
  slot.earliest = std::min(slot.earliest, entry.deadline);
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

TimerWheel::Entries TimerWheel::empty_slot(std::size_t index) noexcept {
  occupied_[index / slots_per_level] &= ~(std::uint64_t{1} << index % slots_per_level);
  slots_[index].earliest = never;
  return std::move(slots_[index].entries);
}

void TimerWheel::collect(TimePoint now, IdQueue& due) {
  if (now < earliest_) return;
  while (true) {
    spread();
    while (!near_.empty() && near_.front().deadline <= now) {
      due.push(heap_, near_.front().id);
      pop_near();
    }
    const std::size_t index = first_slot();
    if (!near_.empty() || index == slots_.size() || slots_[index].earliest > now) break;
    // All other slots hold later ticks, so they stay valid wherever in this one the cursor goes.
    cursor_ = slots_[index].earliest.time_since_epoch().count() >> tick_bits;
    spreading_ = empty_slot(index);
  }
  find_earliest();
}

void TimerWheel::spread() {
  for (; !spreading_.empty(); spreading_.pop()) {
    if (cleared_ == 0 || table_.live(spreading_.front().id)) {
      place(spreading_.front());
    } else {
      --size_;
    }
  }
}

void TimerWheel::pop_near() noexcept {
  std::ranges::pop_heap(near_, due_later);
  near_.pop_back();
  --size_;
  if (near_.empty() && near_.capacity() * sizeof(NearEntry) > idle_reserve_bytes)
    near_.shrink_to_fit();
}

void TimerWheel::find_earliest() noexcept {
  if (!spreading_.empty()) return;
  const std::size_t index = first_slot();
  if (!near_.empty()) {
    earliest_ = near_.front().deadline;
  } else {
    earliest_ = index == slots_.size() ? never : slots_[index].earliest;
  }
}

void TimerWheel::note_cleared() noexcept {
  if (++cleared_ * 4 > size_ * 3) sweep();
}

[[gnu::noinline]] void TimerWheel::sweep() noexcept {
  cleared_ = 0;
  size_ -= std::erase_if(near_, [this](const Entry& entry) { return !table_.live(entry.id); });
  std::ranges::make_heap(near_, due_later);
  for (std::size_t level = 0; level < level_count; ++level) {
    for (std::uint64_t bits = occupied_[level]; bits != 0; bits &= bits - 1) {
      sweep_slot(level * slots_per_level + static_cast<std::size_t>(std::countr_zero(bits)));
    }
  }
  find_earliest();
}

void TimerWheel::sweep_slot(std::size_t index) noexcept {
  Slot& slot = slots_[index];
  TimePoint earliest = never;
  size_ -= slot.entries.keep_if([&](const Entry& entry) {
    const bool live = table_.live(entry.id);
    earliest = std::min(earliest, live ? entry.deadline : never);
    return live;
  });
  slot.earliest = earliest;
  if (slot.entries.empty()) empty_slot(index);
}

void TimerWheel::sharpen() noexcept {
  constexpr std::size_t longest_search = 256;
  if (cleared_ == 0) return;
  while (!near_.empty() && !table_.live(near_.front().id)) pop_near();
  for (std::size_t index = first_slot(); near_.empty() && index != slots_.size();
       index = first_slot()) {
    if (slots_[index].entries.size() <= longest_search) sweep_slot(index);
    if (!slots_[index].entries.empty()) break;
  }
  find_earliest();
}

}  // namespace tickloop::detail
