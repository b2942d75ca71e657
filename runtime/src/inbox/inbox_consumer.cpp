// The half of the inbox that the loop runs.
#include <algorithm>
#include <climits>
#include <thread>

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

Inbox::Inbox(Mailbox& mailbox, std::size_t capacity)
    : mailbox_(mailbox),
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
// written, and both run at the speed of cache misses. Letting the writer get ahead avoids that. It
// is kept up only while tasks arrive at eight million a second or more.
void Inbox::linger() noexcept {
  constexpr std::size_t small_batch = 1024;
  constexpr std::size_t worth_it = 64;
  constexpr std::uint32_t rarest = 256;
  const std::size_t before = backlog();
  if (until_linger_ == 0 || before < 2 || before >= small_batch) return;
  if (--until_linger_ != 0) return;
  spin_until([] { return false; }, std::chrono::microseconds(8));
  linger_interval_ = backlog() >= before + worth_it ? 1 : std::min(linger_interval_ * 4, rarest);
  until_linger_ = linger_interval_;
}

bool Inbox::gather() {
  linger();
  if (first_ungathered() != no_stamp) first_ungathered_.store(no_stamp, std::memory_order_relaxed);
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

[[gnu::noinline]] void Inbox::reorder_merge(bool has_more) noexcept {
  if (!has_more) {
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

Task& Inbox::take() noexcept {
  Lane& lane = *merge_.front();
  Task& task = lane.take();
  const std::uint64_t ticket = lane.next_ticket();
  const bool has_more = lane.has_task_below(horizon_);
  if (!has_more || lane.next_ticket() != ticket + 1) reorder_merge(has_more);

  freed_.store(++taken_, std::memory_order_relaxed);
  if (taken_ >= next_wake_) [[unlikely]]
    wake_producers();
  return task;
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
      lane->take().destroy();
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
  full_fence();  // Partner: `take_ticket`.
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
