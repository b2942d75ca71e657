// The half of the inbox that the loop runs.
#include <algorithm>
#include <climits>
#include <thread>

#include "inbox/mailbox.hpp"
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

Inbox::Inbox(Mailbox& mailbox, std::size_t capacity)
    : mailbox_(mailbox),
      stamper_(mailbox.stamper),
      parker_(mailbox.parker),
      capacity_(std::min<std::uint64_t>(capacity, ticket_mask)),
      next_wake_(wake_interval(capacity_)) {
  merge_.reserve(8);
}

Inbox::~Inbox() {
  discard();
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

// A reader that keeps up with a writer takes each cache line from it while it is still being
// written. The pause is kept up while tasks arrive at eight million a second or more.
void Inbox::let_writers_get_ahead() noexcept {
  constexpr std::size_t small_batch = 1024;
  const std::size_t waiting = backlog();
  if (waiting >= 2 && waiting < small_batch) linger_.if_it_pays([this] { return backlog(); }, 64);
}

bool Inbox::gather() {
  if (may_linger_) let_writers_get_ahead();
  if (first_ungathered() != no_stamp) first_ungathered_.store(no_stamp, std::memory_order_relaxed);
  horizon_ = gate_.load(std::memory_order_acquire) & ticket_mask;  // Partner: `pass_gate`.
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
  begin_streak();
  return !merge_.empty();
}

void Inbox::find_next() noexcept {
  reorder_merge();
  if (taken_ >= next_wake_) wake_producers();
  begin_streak();
}

inline void Inbox::begin_streak() noexcept {
  if (!merge_.empty())
    streak_ = std::min(merge_.front()->prepare_streak(horizon_), next_wake_ - taken_ - 1);
}

inline void Inbox::reorder_merge() noexcept {
  if (!merge_.front()->has_task_below(horizon_)) {
    merge_.front() = merge_.back();
    merge_.pop_back();
  }
  for (std::size_t parent = 0, child = 1; child < merge_.size();
       parent = child, child = 2 * child + 1) {
    if (child + 1 < merge_.size() && runs_later(merge_[child], merge_[child + 1])) ++child;
    if (!runs_later(merge_[parent], merge_[child])) break;
    std::swap(merge_[parent], merge_[child]);
  }
}

void Inbox::for_each_task(const std::function<void(const Task&)>& visit) {
  adopt_lanes();
  for (Lane* lane = lanes_; lane != nullptr; lane = lane->next) lane->for_each(visit);
}

const Task& Inbox::peek() const noexcept { return merge_.front()->peek(); }

std::int32_t Inbox::next_thread() const noexcept { return merge_.front()->thread; }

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
      lane->destroy_next();
    }
    lane->trim(0);
  }
  freed_.store(taken_, std::memory_order_relaxed);
  wake_producers();
  return count;
}

void Inbox::abandon() noexcept {
  gate_.fetch_or(closed_bit | gone_bit, std::memory_order_release);  // Partner: `take_ticket`.
  // Partner: `abandoned`. A producer that sees this takes over the consumer's state.
  abandoned_.store(true, std::memory_order_release);
  full_fence();  // Partner: `pass_gate`.
  discard();
  // A post that is under way either sees the flag, or has its task on the way here. One that is
  // slower still is left to the destructor.
  if (shared_backlog() == 0) return;
  std::this_thread::sleep_for(std::chrono::microseconds(100));
  discard();
}

void Inbox::trim() noexcept {
  if (!has_surplus()) return;
  trimmed_at_ = taken_;
  for (Lane* lane = lanes_; lane != nullptr; lane = lane->next)
    lane->trim(lane->finished() ? 0 : idle_reserve_bytes);
}

}  // namespace tickloop::detail
