// A lock-free queue of tasks from any thread to one loop.
//
// Each posting thread fills a lane of its own. A post takes a ticket from the gate, builds its task
// and publishes it. The loop reads the gate, then merges the published tasks with lower tickets,
// and never waits for a ticket that is missing. That keeps the order of posts: if A happens before
// B, then A was published before B took its ticket, so a reader whose horizon includes B sees A.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tickloop/detail/lane.hpp"
#include "tickloop/detail/parker.hpp"
#include "tickloop/detail/spinning.hpp"
#include "tickloop/detail/stamper.hpp"
#include "tickloop/detail/sync.hpp"
#include "tickloop/detail/task.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

struct Mailbox;
class Inbox;

/// What a post does at the capacity, and after `close`.
enum class Admission : std::uint8_t {
  refuse_if_full,
  wait_if_full,  ///< Goes past the capacity instead, unless `thread_may_wait`.
  ignore_capacity,
  ignore_close,  ///< Also ignores the capacity. Refused only once the loop is gone.
};

/// False on a loop's or the pool's thread, where waiting for room could deadlock.
bool thread_may_wait() noexcept;

/// The inbox of this thread's loop, while a draining shutdown still takes the loop's own posts.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local const Inbox* draining_inbox;

/// Where the calling thread last posted.
struct RecentLane {
  const Inbox* inbox = nullptr;
  Lane* lane = nullptr;
  /// While the gate is below this, the inbox is open, and both it and the lane have room.
  std::uint64_t ticket_limit = 0;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local RecentLane recent_lane;

class Inbox {
 public:
  Inbox(Mailbox& mailbox, std::size_t capacity);
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox();

  // Any thread.

  /// `task` is a callable or a `TaskInit`, and is untouched unless the post is accepted.
  template <class F>
  PostResult post(F&& task, Site site, Admission admission) {
    const auto [result, ticket] = enter(admission);
    if (result != PostResult::accepted) [[unlikely]]
      return result;
    Lane& lane = *recent_lane.lane;
    // Partner: `stop_watching_if_idle`.
    if (lane.attention.load(std::memory_order_seq_cst) != Lane::Attention::watched) [[unlikely]]
      call_attention(lane);
    Task& slot = lane.next_slot();
    slot.stamp = stamper_.on() ? stamp() : no_stamp;
    if constexpr (fills_trivially<F>) {
      detail::fill_task(slot, std::forward<F>(task), site);
    } else {
      lane.in_use = true;
      try {
        detail::fill_task(slot, std::forward<F>(task), site);
      } catch (...) {
        detail::fill_task(slot, [] {}, site);  // The loop counts on a task for every ticket.
        lane.in_use = false;
        publish(lane, ticket);
        throw;
      }
      lane.in_use = false;
    }
    publish(lane, ticket);
    return PostResult::accepted;
  }

  /// The same, for callers that would rather stay small.
  PostResult post_out_of_line(TaskInit task, Site site, Admission admission);
  void reserve(std::size_t tasks);
  /// The calling thread is done with its lane, which the next new thread may have.
  void leave(Lane& lane) noexcept;
  [[nodiscard]] bool abandoned() const noexcept {
    return abandoned_.load(std::memory_order_acquire);  // Partner: `abandon`.
  }

  [[nodiscard]] std::size_t shared_backlog() const noexcept {
    const std::uint64_t freed = freed_.load(std::memory_order_relaxed);
    return std::max(gate_.load(std::memory_order_relaxed) & ticket_mask, freed) - freed;
  }
  /// The stamp of the first post since the loop last gathered, if posts are stamped.
  [[nodiscard]] Stamp first_ungathered() const noexcept {
    return first_ungathered_.load(std::memory_order_relaxed);
  }

  // Loop thread.

  /// Open, and every accepted task has been taken.
  [[nodiscard]] bool quiet() const noexcept {
    return gate_.load(std::memory_order_relaxed) == taken_;
  }
  /// Accepted tasks that were not taken, counting those whose post is not yet complete.
  [[nodiscard]] std::size_t backlog() const noexcept {
    return (gate_.load(std::memory_order_relaxed) & ticket_mask) - taken_;
  }
  [[nodiscard]] bool closed() const noexcept {
    return (gate_.load(std::memory_order_relaxed) & closed_bit) != 0;
  }

  /// Whether `take` may be called. Not to be asked while a task of this inbox runs.
  bool has_task() { return has_gathered() || (!quiet() && gather()); }
  /// Touches nothing that producers write.
  [[nodiscard]] bool has_gathered() const noexcept { return !merge_.empty(); }
  /// The next task, which stays in place until it has been run or destroyed.
  Task& take() noexcept {
    Task& task = merge_.front()->take();
    freed_.store(++taken_, std::memory_order_relaxed);
    if (streak_ == 0) {
      find_next();
    } else {
      --streak_;
    }
    return task;
  }
  /// The next task and the thread that posted it, if `has_gathered`.
  [[nodiscard]] const Task& peek() const noexcept;
  [[nodiscard]] std::int32_t next_thread() const noexcept;

  /// Visits the published tasks that were not taken, in no order.
  void for_each_task(const std::function<void(const Task&)>& visit);

  /// Before any post. Lets `has_task` spin for a moment when it is close behind a fast producer,
  /// and a post that may wait do so when it collides with one.
  void allow_lingering() noexcept { may_linger_ = true; }

  /// A post waits for room less patiently while the loop is not running.
  void set_running(bool running) noexcept { running_.store(running, std::memory_order_relaxed); }
  void close() noexcept;
  /// While stopped, a post that would wait for room says `stopped`.
  void set_stopped(bool stopped) noexcept;
  /// Destroys the waiting tasks, and gives their number.
  std::size_t discard() noexcept;
  /// The loop is gone: refuses every post, and has one that is under way destroy its own task.
  void abandon() noexcept;
  /// Whether enough has passed through since the last `trim` that there may be memory to free.
  [[nodiscard]] bool has_surplus() const noexcept {
    return (taken_ - trimmed_at_) * sizeof(Task) > idle_reserve_bytes ||
           vacant_.size() > kept_vacant_lanes;
  }
  /// Frees what a burst left behind. Between tasks only.
  void trim() noexcept;

 private:
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;
  static constexpr std::uint64_t gone_bit = std::uint64_t{1} << 62;
  static constexpr std::uint64_t ticket_mask = gone_bit - 1;
  static constexpr std::size_t kept_vacant_lanes = 16;

  struct Entrance {
    PostResult result;
    std::uint64_t ticket = 0;
  };

  /// Takes a ticket. `recent_lane` then has a slot for it.
  [[gnu::always_inline]] Entrance enter(Admission admission) {
    std::uint64_t gate = gate_.load(std::memory_order_relaxed);
    const bool is_routine =
        recent_lane.inbox == this && gate < recent_lane.ticket_limit && !recent_lane.lane->in_use;
    if (is_routine && pass_gate(gate)) [[likely]]
      return {PostResult::accepted, gate};
    return admit(admission, is_routine);
  }

  bool pass_gate(std::uint64_t& gate) noexcept {
    // Partners: `gather`, and the fences of `Parker::announce` and `abandon`.
    return gate_.compare_exchange_strong(gate, gate + 1, std::memory_order_seq_cst,
                                         std::memory_order_relaxed);
  }

  [[gnu::always_inline]] void publish(Lane& lane, std::uint64_t ticket) noexcept {
    lane.publish(ticket);
    parker_.unpark_after_fence();  // See `Mailbox::sleep_limit`.
    if (abandoned()) [[unlikely]]
      salvage(lane);
  }

  /// `collided` says that another thread has just taken the ticket that this one wanted.
  [[gnu::noinline]] Entrance admit(Admission admission, bool collided);
  Lane& join();
  Entrance take_ticket(Lane& lane, Admission admission) noexcept;
  [[gnu::noinline]] void call_attention(Lane& lane) noexcept;
  bool full(Lane& lane, std::uint64_t gate) const noexcept;
  [[nodiscard]] bool within_overdraft(std::uint64_t gate) const noexcept;
  bool wait_for_room(Lane& lane) noexcept;
  void give_way(Lane& lane) noexcept;
  Stamp stamp() noexcept;
  void salvage(Lane& lane) noexcept;
  void discard_for_all_salvagers() noexcept;

  [[gnu::noinline]] bool gather();
  void let_writers_get_ahead() noexcept;
  [[gnu::noinline]] void find_next() noexcept;
  void begin_streak() noexcept;
  void reorder_merge() noexcept;
  [[gnu::noinline]] void wake_producers() noexcept;
  void adopt_lanes() noexcept;
  void stop_watching_if_idle(Lane& lane, bool no_ticket_missing) noexcept;

  Mailbox& mailbox_;
  const Stamper& stamper_;
  Parker& parker_;
  const std::uint64_t capacity_;
  bool may_linger_ = false;
  Atomic<bool> abandoned_{false};
  Atomic<bool> stopped_{false};
  Atomic<bool> running_{false};
  /// Lanes that have asked to be watched, as a stack.
  Atomic<Lane*> joining_{nullptr};
  /// Lanes whose threads have ended. They may still hold tasks.
  SharedStack<Lane, &Lane::next_vacant> vacant_;
  /// A futex that is odd while some producer waits for room. It only rises, so that a producer
  /// which is slow to sleep cannot take a later crowd for its own.
  Atomic<std::uint32_t> crowded_{0};
  /// How many posts have run out of patience since the loop last made room.
  Atomic<std::uint32_t> impatient_posts_{0};
  /// Once the loop is gone, the thread that raises this from zero is the consumer.
  Atomic<std::uint32_t> salvagers_{0};

  /// The next ticket, and the two bits above.
  alignas(cache_line) Atomic<std::uint64_t> gate_{0};
  Atomic<Stamp> first_ungathered_{no_stamp};
  /// A copy of `taken_`, which producers read only when the inbox looks full.
  alignas(cache_line) Atomic<std::uint64_t> freed_{0};

  alignas(cache_line) std::uint64_t taken_ = 0;
  std::uint64_t next_wake_;
  std::uint64_t horizon_ = 0;
  std::uint64_t trimmed_at_ = 0;

  Linger linger_;
  /// The lanes with a task below the horizon, as a heap by ticket.
  std::vector<Lane*> merge_;
  /// How many tasks after the next one are known to follow it, in the same lane.
  std::size_t streak_ = 0;
  List<Lane> watched_;
  List<Lane> unwatched_;
};

}  // namespace tickloop::detail
