// The half of the inbox that posting threads run.
#include <algorithm>
#include <bit>

#include "inbox/inbox.hpp"
#include "inbox/mailbox.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local const Inbox* draining_inbox = nullptr;

[[gnu::always_inline]] inline bool Inbox::try_take_ticket(std::uint64_t& next) noexcept {
  // Partners: `gather`, and the fences of `Parker::announce` and `abandon`.
  return next_ticket_.compare_exchange_strong(next, next + 1, std::memory_order_seq_cst,
                                              std::memory_order_relaxed);
}

[[gnu::always_inline]] inline Inbox::Ticket Inbox::reserve_slot(Admission admission) {
  std::uint64_t next = next_ticket_.load(std::memory_order_relaxed);
  const bool is_routine = recent_queue.inbox == this && next < recent_queue.ticket_limit &&
                          !recent_queue.queue->in_use && recent_queue.queue->has_room();
  if (is_routine && try_take_ticket(next)) [[likely]]
    return {PostResult::accepted, next};
  return reserve_slot_slowly(admission, is_routine);
}

[[gnu::always_inline]] inline void Inbox::publish(ProducerQueue& queue,
                                                  Admission admission) noexcept {
  queue.in_use = false;
  queue.publish();
  parker_.unpark_after_fence(admission == Admission::after_nap);  // See `Mailbox::sleep_limit`.
  if (abandoned()) [[unlikely]]
    discard_after_loop(queue);
}

[[gnu::noinline]] PostResult Inbox::post(TaskInit task, Site site, Admission admission) {
  const auto [result, ticket] = reserve_slot(admission);
  if (result != PostResult::accepted) [[unlikely]]
    return result;
  ProducerQueue& queue = *recent_queue.queue;
  // Partner: `stop_watching_if_idle`.
  if (queue.attention.load(std::memory_order_seq_cst) != ProducerQueue::Attention::watched)
      [[unlikely]]
    ask_to_be_watched(queue);
  Task& slot = queue.push(ticket, task.size(), clock_.stamping() ? stamp() : no_stamp);
  queue.in_use = true;
  // The loop expects a task for every ticket, so publish even if `fill` throws.
  const OnExit end([&] { publish(queue, admission); });
  task.fill(slot, site);
  return PostResult::accepted;
}

Inbox::Ticket Inbox::reserve_slot_slowly(Admission admission, bool collided) {
  ProducerQueue* queue = find_queue(*this);
  if (queue == nullptr) {
    if (abandoned()) return {PostResult::closed};
    queue = &join();
  }
  if (queue->in_use) {
    if (abandoned()) return {PostResult::closed};
    misuse("a task's copy or move constructor posted to the loop that it was being posted to");
  }
  if (!queue->has_room() && !queue->prepare_segment(admission == Admission::refuse_if_full))
    return {closed() ? PostResult::closed : PostResult::full};
  if (draining_inbox == this) admission = Admission::ignore_close;
  if (admission == Admission::wait_if_full && !thread_may_wait())
    admission = Admission::ignore_capacity;
  // Pausing pays only while the other threads post 32 million tasks a second, which is more than
  // all threads would manage while contending.
  if (collided && may_pause_ && admission == Admission::wait_if_full)
    queue->pause.if_it_pays([this] { return next_ticket_.load(std::memory_order_relaxed); }, 256);

  const Ticket taken = take_ticket(*queue, admission);
  if (taken.result != PostResult::accepted) return taken;
  if (!queue->has_room()) queue->extend();
  recent_queue = {this, queue, std::min(queue->known_taken + capacity_, ticket_mask)};
  return taken;
}

void Inbox::reserve(std::size_t tasks) {
  if (abandoned()) return;
  ProducerQueue* queue = find_queue(*this);
  (queue != nullptr ? *queue : join())
      .reserve(std::min<std::uint64_t>(tasks, capacity_), most_segments_);
}

ProducerQueue& Inbox::join() {
  ProducerQueue* queue = vacant_.pop();
  if (queue == nullptr) queue = new ProducerQueue(segments_);
  try {
    remember_queue({mailbox_.shared_from_this(), this}, *queue);
  } catch (...) {
    leave(*queue);
    throw;
  }
  queue->take_over();
  return *queue;
}

void Inbox::leave(ProducerQueue& queue) noexcept {
  queue.give_up();
  vacant_.push(queue);
}

void Inbox::ask_to_be_watched(ProducerQueue& queue) noexcept {
  // Partner: `stop_watching_if_idle`.
  if (queue.attention.exchange(ProducerQueue::Attention::watched, std::memory_order_acquire) !=
      ProducerQueue::Attention::unwatched)
    return;
  queue.next_joining = joining_.load(std::memory_order_relaxed);
  // Partner: `watch_joining_queues`.
  while (!joining_.compare_exchange_weak(queue.next_joining, &queue, std::memory_order_release,
                                         std::memory_order_relaxed)) {
  }
}

inline Inbox::Ticket Inbox::take_ticket(ProducerQueue& queue, Admission admission) noexcept {
  const std::uint64_t refusing = admission >= Admission::ignore_close ? gone_bit : closed_bit;
  bool bounded = admission == Admission::refuse_if_full || admission == Admission::wait_if_full;
  std::uint64_t next = next_ticket_.load(std::memory_order_relaxed);
  while ((next & refusing) == 0) {
    if (bounded && full(queue, next)) {
      if (admission == Admission::refuse_if_full) return {PostResult::full};
      if (stopped_.load(std::memory_order_relaxed)) return {PostResult::stopped};
      bounded = !within_overdraft(next) && wait_for_room(queue);
      next = next_ticket_.load(std::memory_order_relaxed);
    } else if (try_take_ticket(next)) {
      return {PostResult::accepted, next & ticket_mask};
    }
  }
  // Partner: `abandon`. The caller may now destroy a task that the loop has written to.
  static_cast<void>(next_ticket_.load(std::memory_order_acquire));
  return {PostResult::closed};
}

inline bool Inbox::full(ProducerQueue& queue, std::uint64_t next) const noexcept {
  // When out of bytes, a quarter of the capacity is still allowed, so that the loop takes enough
  // tasks to wake the waiting producers.
  const bool is_out_of_bytes =
      !queue.has_room() && segments_.filled.load(std::memory_order_relaxed) >=
                               segments_.read.load(std::memory_order_relaxed) + most_segments_;
  const std::uint64_t limit = is_out_of_bytes ? capacity_ / 4 + 1 : capacity_;
  // `next` may be older than the count of taken tasks, so the difference may be negative.
  const auto looks_full = [&] { return (next & ticket_mask) >= queue.known_taken + limit; };
  if (!looks_full()) [[likely]]
    return false;
  queue.known_taken = published_taken_.load(std::memory_order_relaxed);
  return looks_full();
}

// A loop that takes no tasks may be waiting for this very thread, in a join for instance. The
// overdraft, an allowance beyond the capacity, lets the thread finish. It grows only with the
// logarithm of the time waited, in case the thread never stops posting.
bool Inbox::within_overdraft(std::uint64_t next) const noexcept {
  constexpr std::uint64_t step = 131'072;
  const auto steps =
      static_cast<std::uint64_t>(std::bit_width(impatient_posts_.load(std::memory_order_relaxed)));
  return (next & ticket_mask) <
             published_taken_.load(std::memory_order_relaxed) + capacity_ + steps * step &&
         steps != 0;
}

// Returns false if the wait timed out, in which case the post exceeds the capacity.
bool Inbox::wait_for_room(ProducerQueue& queue) noexcept {
  constexpr auto patience = 100ms;
  constexpr int times_while_running = 20;
  // Partner: `wake_producers`.
  const std::uint32_t generation = waiting_for_room_.fetch_or(1, std::memory_order_acquire) | 1;
  full_fence();  // Partner: `wake_producers`.
  const std::uint64_t next = next_ticket_.load(std::memory_order_relaxed);
  if ((next & closed_bit) != 0 || stopped_.load(std::memory_order_relaxed) || !full(queue, next))
    return true;

  for (int times = 1;; ++times) {
    const std::uint64_t taken_then = published_taken_.load(std::memory_order_relaxed);
    if (futex_wait(waiting_for_room_, generation, std::chrono::steady_clock::now() + patience))
      return true;
    if (published_taken_.load(std::memory_order_relaxed) != taken_then) {
      times = 0;
    } else if (times >= times_while_running || !running_.load(std::memory_order_relaxed)) {
      impatient_posts_.fetch_add(1, std::memory_order_relaxed);
      return false;
    }
  }
}

Stamp Inbox::stamp() noexcept {
  const Stamp now = clock_.stamp();
  if (now != no_stamp && first_ungathered() == no_stamp)
    first_ungathered_.store(now, std::memory_order_relaxed);
  return now;
}

void Inbox::discard_after_loop(ProducerQueue& queue) noexcept {
  // Partner: `discard_late_posts`.
  if (late_posts_.fetch_add(1, std::memory_order_acq_rel) != 0) return;
  queue.in_use = true;  // A task's destructor may post, which can release idle queues.
  discard_late_posts();
  queue.in_use = false;
}

}  // namespace tickloop::detail
