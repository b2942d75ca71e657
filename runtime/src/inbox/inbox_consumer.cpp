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
  while (const Lane* lane = vacant_.pop()) delete lane;
}

void Inbox::adopt_lanes() noexcept {
  if (joining_.load(std::memory_order_relaxed) == nullptr) return;
  Lane* lane = joining_.exchange(nullptr, std::memory_order_acquire);  // Partner: `call_attention`.
  for (; lane != nullptr; lane = lane->next_joining) {
    if (lane->linked()) lane->unlink();
    lane->empty_looks = 0;
    watched_.push_back(*lane);
  }
}

// A post looks at its lane's attention after it has taken its ticket. So one with a ticket beyond
// the first horizon after the lane began to fade will see that, and the lane can go unwatched once
// every ticket below that horizon has been taken.
void Inbox::stop_watching_if_idle(Lane& lane, bool no_ticket_missing) noexcept {
  using enum Lane::Attention;
  constexpr std::uint32_t looks_until_fading = 2;
  if (++lane.empty_looks == looks_until_fading) {
    lane.attention.store(fading, std::memory_order_seq_cst);  // Partner: `post`.
  } else if (lane.empty_looks >= looks_until_fading + 2 && no_ticket_missing) {
    lane.empty_looks = 0;
    Lane::Attention expected = fading;
    // Partner: `call_attention`, which writes `next_joining` again.
    if (!lane.attention.compare_exchange_strong(expected, unwatched, std::memory_order_release,
                                                std::memory_order_relaxed))
      return;
    lane.unlink();
    unwatched_.push_back(lane);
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
  const bool no_ticket_missing = taken_ == horizon_;
  horizon_ = gate_.load(std::memory_order_seq_cst) & ticket_mask;  // Partner: `pass_gate`.
  adopt_lanes();
  try {
    watched_.for_each([&](Lane& lane) {
      if (lane.empty()) {
        stop_watching_if_idle(lane, no_ticket_missing);
        return;
      }
      lane.empty_looks = 0;
      if (lane.has_task_below(horizon_)) merge_.push_back(&lane);
    });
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
  watched_.for_each([&](Lane& lane) { lane.for_each(visit); });
}

const Task& Inbox::peek() const noexcept { return merge_.front()->peek(); }

std::int32_t Inbox::next_thread() const noexcept {
  return merge_.front()->thread.load(std::memory_order_relaxed);
}

void Inbox::wake_producers() noexcept {
  next_wake_ = taken_ + wake_interval(capacity_);
  if (impatient_posts_.load(std::memory_order_relaxed) != 0)
    impatient_posts_.store(0, std::memory_order_relaxed);
  full_fence();  // Partner: `wait_for_room`.
  if (crowded_.load(std::memory_order_relaxed) % 2 == 0) return;
  crowded_.fetch_add(1, std::memory_order_release);  // Partner: `wait_for_room`.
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
  // Nothing is run, so order does not matter, and no merge has to be allocated.
  merge_.clear();
  adopt_lanes();
  std::size_t count = 0;
  watched_.for_each([&](Lane& lane) {
    for (lane.refresh(); lane.has_task_below(ticket_mask); ++count) {
      ++taken_;
      lane.destroy_next();
    }
    lane.trim(0);
  });
  unwatched_.for_each([](Lane& lane) { lane.trim(0); });
  freed_.store(taken_, std::memory_order_relaxed);
  wake_producers();
  return count;
}

// The tasks' destructors are the user's code, so no other thread is made to wait for them.
void Inbox::discard_for_all_salvagers() noexcept {
  for (std::uint32_t served = 1; served != 0;) {
    discard();
    // Partners: `salvage`, and itself.
    served = salvagers_.fetch_sub(served, std::memory_order_acq_rel) - served;
  }
}

void Inbox::abandon() noexcept {
  salvagers_.store(1, std::memory_order_relaxed);
  gate_.fetch_or(closed_bit | gone_bit, std::memory_order_release);  // Partner: `take_ticket`.
  abandoned_.store(true, std::memory_order_release);                 // Partner: `abandoned`.
  full_fence();                                                      // Partner: `pass_gate`.
  discard();
  // A post that is under way either sees the flag, or has its task on the way here. One that is
  // slower still is left to the destructor.
  if (shared_backlog() != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  discard_for_all_salvagers();
}

void Inbox::trim() noexcept {
  if (!has_surplus()) return;
  trimmed_at_ = taken_;
  for (Lane* lane = vacant_.pop(); lane != nullptr; lane = vacant_.pop()) {
    if (!lane->empty()) {
      vacant_.push(*lane);
      break;
    }
    adopt_lanes();
    if (lane->linked()) lane->unlink();
    lane->trim(0);
    delete lane;
  }
  for (const List<Lane>* lanes : {&watched_, &unwatched_})
    lanes->for_each([](Lane& lane) { lane.trim(idle_reserve_bytes); });
}

}  // namespace tickloop::detail
