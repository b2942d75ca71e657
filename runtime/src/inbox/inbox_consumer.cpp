// The half of the inbox that the loop runs.
#include <algorithm>
#include <climits>
#include <thread>

#include "inbox/inbox.hpp"
#include "inbox/mailbox.hpp"

namespace tickloop::detail {
namespace {

constexpr auto runs_later = [](const ProducerQueue* left, const ProducerQueue* right) {
  return left->front_ticket() > right->front_ticket();
};

/// Producers that wait are woken after this many tasks, so that each wake-up finds real room.
constexpr std::uint64_t wake_interval(std::uint64_t capacity) {
  return std::clamp<std::uint64_t>(capacity / 8, 1, 16'384);
}

}  // namespace

Inbox::Inbox(Mailbox& mailbox, std::size_t capacity)
    : mailbox_(mailbox),
      clock_(mailbox.clock),
      parker_(mailbox.parker),
      capacity_(std::min<std::uint64_t>(capacity, ticket_mask)),
      next_wake_(wake_interval(capacity_)) {
  merge_.reserve(8);
}

Inbox::~Inbox() {
  discard();
  watched_.splice(unwatched_);
  while (!watched_.empty()) watched_.pop_front();
  while (const ProducerQueue* queue = vacant_.pop()) delete queue;
}

void Inbox::watch_joining_queues() noexcept {
  if (joining_.load(std::memory_order_relaxed) == nullptr) return;
  ProducerQueue* queue =
      joining_.exchange(nullptr, std::memory_order_acquire);  // Partner: `ask_to_be_watched`.
  for (; queue != nullptr; queue = queue->next_joining) {
    queue->empty_looks = 0;
    watched_.move_to_back(*queue);
  }
}

// A post reads its queue's `attention` after taking its ticket. So once the queue is marked
// `fading`, any post whose ticket is beyond the next snapshot will see the mark. The queue can
// become `unwatched` once every ticket below that snapshot has been taken.
void Inbox::stop_watching_if_idle(ProducerQueue& queue, bool no_ticket_missing) noexcept {
  using enum ProducerQueue::Attention;
  constexpr std::uint32_t looks_until_fading = 2;
  if (++queue.empty_looks == looks_until_fading) {
    queue.attention.store(fading, std::memory_order_seq_cst);  // Partner: `post`.
  } else if (queue.empty_looks >= looks_until_fading + 2 && no_ticket_missing) {
    queue.empty_looks = 0;
    ProducerQueue::Attention expected = fading;
    // Partner: `ask_to_be_watched`, which writes `next_joining` again.
    if (!queue.attention.compare_exchange_strong(expected, unwatched, std::memory_order_release,
                                                 std::memory_order_relaxed))
      return;
    unwatched_.move_to_back(queue);
  }
}

// A reader that keeps up with a writer steals each cache line while the writer is still filling it.
// The loop keeps pausing as long as eight million or more tasks arrive a second.
void Inbox::let_writers_get_ahead() noexcept {
  constexpr std::size_t small_batch = 1024;
  const std::size_t waiting = backlog();
  if (waiting >= 2 && waiting < small_batch) pause_.if_it_pays([this] { return backlog(); }, 64);
}

bool Inbox::gather() {
  if (may_pause_) let_writers_get_ahead();
  if (first_ungathered() != no_stamp) first_ungathered_.store(no_stamp, std::memory_order_relaxed);
  const bool no_ticket_missing = taken_ == ticket_snapshot_;
  ticket_snapshot_ =
      next_ticket_.load(std::memory_order_seq_cst) & ticket_mask;  // Partner: `try_take_ticket`.
  watch_joining_queues();
  try {
    watched_.for_each([&](ProducerQueue& queue) {
      if (queue.empty()) {
        stop_watching_if_idle(queue, no_ticket_missing);
        return;
      }
      queue.empty_looks = 0;
      if (queue.has_task_below(ticket_snapshot_)) merge_.push_back(&queue);
    });
  } catch (...) {
    merge_.clear();  // A merge of only some queues would break the order.
    throw;
  }
  std::ranges::make_heap(merge_, runs_later);
  return !merge_.empty();
}

void Inbox::reorder_merge() noexcept {
  if (!merge_.front()->has_task_below(ticket_snapshot_)) {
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
  watch_joining_queues();
  watched_.for_each([&](ProducerQueue& queue) { queue.for_each(visit); });
}

void Inbox::wake_producers() noexcept {
  next_wake_ = taken_ + wake_interval(capacity_);
  if (impatient_posts_.load(std::memory_order_relaxed) != 0)
    impatient_posts_.store(0, std::memory_order_relaxed);
  full_fence();  // Partner: `wait_for_room`.
  if (waiting_for_room_.load(std::memory_order_relaxed) % 2 == 0) return;
  waiting_for_room_.fetch_add(1, std::memory_order_release);  // Partner: `wait_for_room`.
  futex_wake(waiting_for_room_, INT_MAX);
}

void Inbox::close() noexcept {
  next_ticket_.fetch_or(closed_bit, std::memory_order_relaxed);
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
  watch_joining_queues();
  std::size_t count = 0;
  watched_.for_each([&](ProducerQueue& queue) {
    for (queue.refresh(); queue.has_task_below(ticket_mask); ++count) {
      ++taken_;
      queue.take().destroy();
    }
    queue.trim(0);
  });
  unwatched_.for_each([](ProducerQueue& queue) { queue.trim(0); });
  published_taken_.store(taken_, std::memory_order_relaxed);
  wake_producers();
  return count;
}

// The tasks' destructors are the user's code, so no other thread is made to wait for them.
void Inbox::discard_late_posts() noexcept {
  for (std::uint32_t served = 1; served != 0;) {
    discard();
    // Partners: `discard_after_loop`, and this operation on another thread.
    served = late_posts_.fetch_sub(served, std::memory_order_acq_rel) - served;
  }
}

void Inbox::abandon() noexcept {
  late_posts_.store(1, std::memory_order_relaxed);
  next_ticket_.fetch_or(closed_bit | gone_bit,
                        std::memory_order_release);   // Partner: `take_ticket`.
  abandoned_.store(true, std::memory_order_release);  // Partner: `abandoned`.
  full_fence();                                       // Partner: `try_take_ticket`.
  discard();
  // A post in progress either sees `abandoned_`, or is about to publish its task, which is
  // discarded below. The task of an even slower post is left to the destructor.
  if (shared_backlog() != 0) std::this_thread::sleep_for(100us);
  discard_late_posts();
}

void Inbox::trim() noexcept {
  if (!has_surplus()) return;
  trimmed_at_ = segments_.read.load(std::memory_order_relaxed);
  for (ProducerQueue* queue = vacant_.pop(); queue != nullptr; queue = vacant_.pop()) {
    if (!queue->empty()) {
      vacant_.push(*queue);
      break;
    }
    watch_joining_queues();
    queue->try_unlink();
    queue->trim(0);
    delete queue;
  }
  for (const List<ProducerQueue>* queues : {&watched_, &unwatched_})
    queues->for_each([](ProducerQueue& queue) { queue.trim(idle_reserve_bytes); });
}

}  // namespace tickloop::detail
