#include "timers/current_tick.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tickloop::detail {
namespace {

constexpr auto due_later = [](const auto& left, const auto& right) {
  return left.deadline != right.deadline ? left.deadline > right.deadline
                                         : left.arrival > right.arrival;
};

template <class T>
void free_if_empty_and_large(std::vector<T>& items) noexcept {
  if (items.empty() && items.capacity() * sizeof(T) > idle_reserve_bytes) items = std::vector<T>();
}

}  // namespace

[[gnu::noinline]] void CurrentTick::add(TimePoint deadline, CallbackId id) {
  heap_.push_back({{deadline, id}, arrivals_++});
  std::ranges::push_heap(heap_, due_later);
}

// A radix sort of two digits, which keeps ties in their order.
bool CurrentTick::fill_if_many(const TimerQueue& entries) {
  constexpr std::size_t many = 32;
  constexpr int digit_bits = bits / 2;
  constexpr std::size_t radix = std::size_t{1} << digit_bits;
  if (entries.size() < many) return false;
  half_sorted_.resize(entries.size());
  sorted_.resize(entries.size());

  const auto digit = [](const TimerEntry& entry, int place) {
    return static_cast<std::size_t>(entry.deadline.time_since_epoch().count() >>
                                    place * digit_bits) %
           radix;
  };
  std::array<std::uint32_t, radix> low{};
  std::array<std::uint32_t, radix> high{};
  entries.for_each([&](const TimerEntry& entry) {
    ++low[digit(entry, 0)];
    ++high[digit(entry, 1)];
  });
  std::exclusive_scan(low.begin(), low.end(), low.begin(), 0U);
  std::exclusive_scan(high.begin(), high.end(), high.begin(), 0U);
  entries.for_each([&](const TimerEntry& entry) { half_sorted_[low[digit(entry, 0)]++] = entry; });
  for (const TimerEntry& entry : half_sorted_) sorted_.rbegin()[high[digit(entry, 1)]++] = entry;

  half_sorted_.clear();
  free_if_empty_and_large(half_sorted_);
  return true;
}

void CurrentTick::pop() noexcept {
  if (sorted_comes_first()) {
    sorted_.pop_back();
    free_if_empty_and_large(sorted_);
  } else {
    std::ranges::pop_heap(heap_, due_later);
    heap_.pop_back();
    free_if_empty_and_large(heap_);
  }
}

std::size_t CurrentTick::remove_cleared(const CallbackTable& table) noexcept {
  const auto cleared = [&table](const TimerEntry& entry) { return !table.live(entry.id); };
  const std::size_t count = std::erase_if(sorted_, cleared) + std::erase_if(heap_, cleared);
  std::ranges::make_heap(heap_, due_later);
  free_if_empty_and_large(sorted_);
  free_if_empty_and_large(heap_);
  return count;
}

}  // namespace tickloop::detail
