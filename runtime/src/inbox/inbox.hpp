// A lock-free queue of tasks from any thread to one loop.
//
// Each posting thread fills a queue of its own. A post takes the next ticket, builds its task
// and publishes it. The loop takes a snapshot of the next ticket, then merges the published tasks
// with lower tickets, and never waits for a ticket that is missing. That keeps the order of posts:
// if A happens before B, then A was published before B took its ticket, so a reader whose snapshot
// includes B sees A.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "base/atomics.hpp"
#include "base/spinning.hpp"
#include "inbox/loop_clock.hpp"
#include "inbox/parker.hpp"
#include "inbox/pool_thread.hpp"
#include "inbox/producer_queue.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"

namespace tickloop::detail {

struct Mailbox;
class Inbox;

/// What a post does when the inbox is full or closed.
enum class Admission : std::uint8_t {
  refuse_if_full,
  wait_if_full,  ///< Exceeds the capacity instead if `thread_may_wait` is false.
  ignore_capacity,
  ignore_close,  ///< Also ignores the capacity. Refused only once the loop is destroyed.
  after_nap,     ///< Like `ignore_close`, but does not wake a loop from a nap (a short sleep).
};

/// The inbox of this thread's loop, while a draining shutdown still accepts the loop's own posts.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local const Inbox* draining_inbox;

/// The inbox and queue that the calling thread last posted to.
struct RecentQueue {
  const Inbox* inbox = nullptr;
  ProducerQueue* queue = nullptr;
  /// While the next ticket is below this, the inbox is open and has room.
  std::uint64_t ticket_limit = 0;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local RecentQueue recent_queue;

class Inbox {
 public:
  Inbox(Mailbox& mailbox, std::size_t capacity);
  ~Inbox();

  // Any thread.

  /// `task` is untouched unless the post is accepted.
  PostResult post(TaskInit task, Site site, Admission admission);
  void reserve(std::size_t tasks);
  /// Releases the calling thread's queue, so that a new thread can reuse it.
  void leave(ProducerQueue& queue) noexcept;
  bool abandoned() const noexcept {
    return abandoned_.load(std::memory_order_acquire);  // Partner: `abandon`.
  }

  std::size_t shared_backlog() const noexcept {
    const std::uint64_t taken_then = published_taken_.load(std::memory_order_relaxed);
    return std::max(next_ticket_.load(std::memory_order_relaxed) & ticket_mask, taken_then) -
           taken_then;
  }
  /// The stamp of the first post since the loop last gathered, if posts are stamped.
  Stamp first_ungathered() const noexcept {
    return first_ungathered_.load(std::memory_order_relaxed);
  }

  // Loop thread.

  /// Whether the inbox is open and every accepted task has been taken.
  bool quiet() const noexcept { return next_ticket_.load(std::memory_order_relaxed) == taken_; }
  /// The number of accepted tasks not yet taken, including those whose post is still in progress.
  std::size_t backlog() const noexcept {
    return (next_ticket_.load(std::memory_order_relaxed) & ticket_mask) - taken_;
  }
  /// A lower bound on `backlog`. Reads nothing that producers write, so does not slow them down.
  std::ptrdiff_t known_backlog() const noexcept {
    return static_cast<std::ptrdiff_t>(ticket_snapshot_ - taken_);
  }
  bool has_backlog() const noexcept { return known_backlog() > 0 || backlog() != 0; }
  bool closed() const noexcept {
    return (next_ticket_.load(std::memory_order_relaxed) & closed_bit) != 0;
  }

  /// Whether `take` may be called. Do not call this while a task of this inbox is running.
  bool has_task() { return has_gathered() || (!quiet() && gather()); }
  /// Whether an earlier `gather` has left a task to take. Touches nothing that producers write.
  bool has_gathered() const noexcept { return !merge_.empty(); }
  /// The next task, which stays in place until it has been run or destroyed.
  [[gnu::always_inline]] Task& take() noexcept {
    Task& task = merge_.front()->take();
    published_taken_.store(++taken_, std::memory_order_relaxed);
    if (merge_.size() > 1 || !merge_.front()->has_task_below(ticket_snapshot_)) reorder_merge();
    if (taken_ >= next_wake_) [[unlikely]]
      wake_producers();
    return task;
  }
  /// These return the next task and the thread that posted it. Both require `has_gathered`.
  QueuedTask peek() const noexcept { return merge_.front()->peek(); }
  std::int32_t next_thread() const noexcept {
    return merge_.front()->thread.load(std::memory_order_relaxed);
  }

  /// Visits the published tasks that were not taken, in no order.
  void for_each_task(const std::function<void(const Task&)>& visit);

  /// Call before any post. Lets `has_task` spin briefly when it is close behind a fast producer,
  /// and lets a `wait_if_full` post spin briefly when it collides with one.
  void allow_pauses() noexcept { may_pause_ = true; }

  /// While the loop is not running, a post stops waiting for room sooner.
  void set_running(bool running) noexcept { running_.store(running, std::memory_order_relaxed); }
  void close() noexcept;
  /// While stopped, a post that would wait for room returns `stopped`.
  void set_stopped(bool stopped) noexcept;
  /// Destroys the waiting tasks, and returns their number.
  std::size_t discard() noexcept;
  /// Called when the loop is destroyed. Refuses all later posts, and makes a post that is in
  /// progress destroy its own task.
  void abandon() noexcept;
  /// Whether there has been enough traffic since the last `trim` that there may be memory to free.
  bool has_surplus() const noexcept {
    return segments_.read.load(std::memory_order_relaxed) - trimmed_at_ >
               idle_reserve_bytes / ProducerQueue::segment_size ||
           vacant_.size() > kept_vacant_queues;
  }
  /// Frees the memory that a burst left behind. Call only between tasks.
  void trim() noexcept;

 private:
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;
  static constexpr std::uint64_t gone_bit = std::uint64_t{1} << 62;
  static constexpr std::uint64_t ticket_mask = gone_bit - 1;
  static constexpr std::size_t kept_vacant_queues = 16;

  struct Ticket {
    PostResult result;
    std::uint64_t number = 0;
  };

  /// Takes a ticket. On success, `recent_queue` has room for the task.
  Ticket reserve_slot(Admission admission);
  bool try_take_ticket(std::uint64_t& next) noexcept;
  void publish(ProducerQueue& queue, Admission admission) noexcept;
  /// `collided` is true if another thread has just taken the ticket that this thread tried to take.
  [[gnu::noinline]] Ticket reserve_slot_slowly(Admission admission, bool collided);
  ProducerQueue& join();
  Ticket take_ticket(ProducerQueue& queue, Admission admission) noexcept;
  [[gnu::noinline]] void ask_to_be_watched(ProducerQueue& queue) noexcept;
  bool full(ProducerQueue& queue, std::uint64_t next) const noexcept;
  bool within_overdraft(std::uint64_t next) const noexcept;
  bool wait_for_room(ProducerQueue& queue) noexcept;
  Stamp stamp() noexcept;
  void discard_after_loop(ProducerQueue& queue) noexcept;
  void discard_late_posts() noexcept;

  [[gnu::noinline]] bool gather();
  void let_writers_get_ahead() noexcept;
  [[gnu::noinline]] void reorder_merge() noexcept;
  [[gnu::noinline]] void wake_producers() noexcept;
  void watch_joining_queues() noexcept;
  void stop_watching_if_idle(ProducerQueue& queue, bool no_ticket_missing) noexcept;

  Mailbox& mailbox_;
  const LoopClock& clock_;
  Parker& parker_;
  const std::uint64_t capacity_;
  /// The capacity in memory: 128 bytes for each task, and at least 1 MiB.
  const std::uint64_t most_segments_ =
      std::max<std::uint64_t>(capacity_, 8192) / (ProducerQueue::segment_size / 128) + 2;
  bool may_pause_ = false;
  Atomic<bool> abandoned_{false};
  Atomic<bool> stopped_{false};
  Atomic<bool> running_{false};
  /// Queues that have asked to be watched, as a stack.
  Atomic<ProducerQueue*> joining_{nullptr};
  /// Queues whose threads have ended. They may still hold tasks.
  SharedStack<ProducerQueue, &ProducerQueue::next_vacant> vacant_;
  /// A futex that is odd while some producer waits for room. It only increases, so that a producer
  /// that is slow to fall asleep cannot mistake a later wait for its own.
  Atomic<std::uint32_t> waiting_for_room_{0};
  /// How many posts have timed out waiting for room since the loop last made room.
  Atomic<std::uint32_t> impatient_posts_{0};
  /// Once the loop is destroyed, the thread that raises this from zero becomes the consumer.
  Atomic<std::uint32_t> late_posts_{0};

  /// The next ticket, combined with `closed_bit` and `gone_bit`.
  alignas(cache_line) Atomic<std::uint64_t> next_ticket_{0};
  Atomic<Stamp> first_ungathered_{no_stamp};
  /// A copy of `taken_`, which producers read only when the inbox looks full.
  alignas(cache_line) Atomic<std::uint64_t> published_taken_{0};
  alignas(cache_line) ProducerQueue::Totals segments_;

  alignas(cache_line) std::uint64_t taken_ = 0;
  std::uint64_t next_wake_;
  std::uint64_t ticket_snapshot_ = 0;
  std::uint64_t trimmed_at_ = 0;

  AdaptivePause pause_;
  /// The queues with a task below the snapshot, as a heap by ticket.
  std::vector<ProducerQueue*> merge_;
  List<ProducerQueue> watched_;
  List<ProducerQueue> unwatched_;
};

/// Posts even if the inbox is full or closed. If memory runs out, a thread without a loop retries.
/// A loop's thread terminates the program instead, since only that thread might free any memory.
template <class F>
void post_persistently(Inbox& inbox, F task, Site site,
                       Admission admission = Admission::ignore_close) noexcept {
  for (;; std::this_thread::sleep_for(1ms)) {
    try {
      inbox.post(TaskInit(std::move(task)), site, admission);
      return;
    } catch (const std::bad_alloc&) {  // A post that throws has not taken the task.
      if (current_context != nullptr) std::terminate();
    }
  }
}

// The calling thread's queues, one for each inbox that it has posted to. They are released when the
// thread ends.

/// Null if this thread has not posted to `inbox`.
ProducerQueue* find_queue(const Inbox& inbox) noexcept;

/// Keeps `inbox` alive from here on, so that it outlasts a post even if the task that was posted
/// destroys the loop and every `Sender`.
void remember_queue(std::shared_ptr<Inbox> inbox, ProducerQueue& queue);

/// Releases all of this thread's queues. Also called when the thread ends.
void retire_queues() noexcept;

/// Releases this thread's queues in the inboxes whose loop has been destroyed.
void forget_abandoned_queues() noexcept;

}  // namespace tickloop::detail
