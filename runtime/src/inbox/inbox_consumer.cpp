// The half of the inbox that the loop runs.
#include <algorithm>
#include <climits>

#include "inbox/lane.hpp"
#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {
namespace {

constexpr auto runs_later = [](const Lane* left, const Lane* right) {
  return left->next_ticket() > right->next_ticket();
};

/// Producers that wait are woken after this many tasks, so that each wake-up finds real room.
constexpr std::uint64_t wake_interval(std::uint64_t capacity) {
  return std::clamp<std::uint64_t>(capacity / 8, 1, 16'384);
}

}  // namespace

Inbox::Inbox(Mailbox& mailbox, std::size_t capacity) noexcept
    : mailbox_(mailbox),
      capacity_(std::min<std::uint64_t>(capacity, ticket_mask)),
      next_wake_(wake_interval(capacity_)) {}

Inbox::~Inbox() {
  adopt_lanes();
  while (lanes_ != nullptr) delete std::exchange(lanes_, lanes_->next);
}

void Inbox::adopt_lanes() noexcept {
  if (joining_.load(std::memory_order_relaxed) == nullptr) return;
  Lane* lane = joining_.exchange(nullptr, std::memory_order_acquire);  // Partner: `join`.
  while (lane != nullptr) {
    Lane* next = std::exchange(lane->next, lanes_);
    lanes_ = std::exchange(lane, next);
  }
}

bool Inbox::gather() {
  horizon_ = gate_.load(std::memory_order_acquire) & ticket_mask;  // Partner: `take_ticket`.
  adopt_lanes();
  try {
    for (Lane** link = &lanes_; *link != nullptr;) {
      Lane& lane = **link;
      lane.refresh();
      if (lane.has_task_below(horizon_)) {
        merge_.push_back(&lane);
      } else if (lane.finished()) {
        delete std::exchange(*link, lane.next);
        continue;
      }
      link = &lane.next;
    }
  } catch (...) {
    merge_.clear();  // A merge of only some lanes would break the order.
    throw;
  }
  std::ranges::make_heap(merge_, runs_later);
  return !merge_.empty();
}

Task& Inbox::take() noexcept {
  const bool alone = merge_.size() == 1;
  if (!alone) std::ranges::pop_heap(merge_, runs_later);
  Lane& lane = *merge_.back();
  Task& task = lane.take();
  if (!lane.has_task_below(horizon_)) {
    merge_.pop_back();
  } else if (!alone) {
    std::ranges::push_heap(merge_, runs_later);
  }

  freed_.store(++taken_, std::memory_order_relaxed);
  if (taken_ >= next_wake_) [[unlikely]]
    wake_producers();
  return task;
}

void Inbox::wake_producers() noexcept {
  next_wake_ = taken_ + wake_interval(capacity_);
  full_fence();  // Partner: `wait_for_room`.
  if (crowded_.load(std::memory_order_relaxed) == 0) return;
  crowded_.store(0, std::memory_order_relaxed);
  futex_wake(crowded_, INT_MAX);
}

void Inbox::close() noexcept {
  gate_.fetch_or(closed_bit, std::memory_order_relaxed);
  wake_producers();
}

void Inbox::set_stopped(bool stopped) noexcept {
  if (stopped_.load(std::memory_order_relaxed) == stopped) return;
  stopped_.store(stopped, std::memory_order_relaxed);
  if (stopped) wake_producers();
}

std::size_t Inbox::discard() noexcept {
  const std::scoped_lock lock(salvage_);
  // Nothing is run, so order does not matter, and no merge has to be allocated.
  merge_.clear();
  adopt_lanes();
  std::size_t count = 0;
  for (Lane* lane = lanes_; lane != nullptr; lane = lane->next) {
    for (lane->refresh(); lane->has_task_below(ticket_mask); ++count) {
      ++taken_;
      lane->take().destroy();
    }
    lane->trim(0);
  }
  freed_.store(taken_, std::memory_order_relaxed);
  wake_producers();
  return count;
}

void Inbox::abandon() noexcept {
  gate_.fetch_or(closed_bit | gone_bit, std::memory_order_relaxed);
  // Partner: `abandoned`. A producer that sees this takes over the consumer's state.
  abandoned_.store(true, std::memory_order_release);
  full_fence();  // Partner: `publish`.
  discard();
}

void Inbox::trim() noexcept {
  if (!has_surplus()) return;
  trimmed_at_ = taken_;
  for (Lane* lane = lanes_; lane != nullptr; lane = lane->next)
    lane->trim(lane->finished() ? 0 : idle_reserve_bytes);
}

}  // namespace tickloop::detail
