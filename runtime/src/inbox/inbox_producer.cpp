// What a posting thread does when the few instructions of `Inbox::post` are not enough.
#include <algorithm>
#include <bit>
#include <memory>

#include "inbox/mailbox.hpp"
#include "inbox/thread_lanes.hpp"
#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local const Inbox* draining_inbox = nullptr;

PostResult Inbox::post_out_of_line(TaskInit task, Site site, Admission admission) {
  return post(task, site, admission);
}

Inbox::Entrance Inbox::admit(Admission admission, bool collided) {
  Lane* lane = find_lane(*this);
  if (lane == nullptr) {
    if (abandoned()) return {PostResult::closed};
    lane = &join();
  }
  if (lane->in_use) {
    if (abandoned()) return {PostResult::closed};
    misuse("a task's copy or move constructor posted to the loop that it was being posted to");
  }
  if (lane->at_array_end() && !lane->extend(admission == Admission::refuse_if_full))
    return {closed() ? PostResult::closed : PostResult::full};
  if (draining_inbox == this) admission = Admission::ignore_close;
  if (admission == Admission::wait_if_full && !thread_may_wait())
    admission = Admission::ignore_capacity;
  if (collided && may_linger_ && admission == Admission::wait_if_full) give_way(*lane);

  const std::size_t run = lane->prepare_run();
  const Entrance entrance = take_ticket(*lane, admission);
  if (entrance.result == PostResult::accepted) {
    // Each post moves the gate on, so a ticket below the limit also has a slot.
    recent_lane = {this, lane, std::min(entrance.ticket + run, lane->known_freed + capacity_)};
  }
  return entrance;
}

// Kept up only while the other threads post 32 million tasks a second, which is more than they and
// this one would post together.
void Inbox::give_way(Lane& lane) noexcept {
  lane.linger.if_it_pays([this] { return gate_.load(std::memory_order_relaxed); }, 256);
}

void Inbox::reserve(std::size_t tasks) {
  if (abandoned()) return;
  Lane* lane = find_lane(*this);
  (lane != nullptr ? *lane : join()).reserve(std::min<std::uint64_t>(tasks, capacity_));
}

Lane& Inbox::join() {
  Lane* lane = vacant_.pop();
  if (lane == nullptr) lane = new Lane;
  try {
    remember_lane({mailbox_.shared_from_this(), this}, *lane);
  } catch (...) {
    leave(*lane);
    throw;
  }
  lane->take_over();
  return *lane;
}

void Inbox::leave(Lane& lane) noexcept {
  lane.give_up();
  vacant_.push(lane);
}

void Inbox::call_attention(Lane& lane) noexcept {
  // Partner: `stop_watching_if_idle`.
  if (lane.attention.exchange(Lane::Attention::watched, std::memory_order_acquire) !=
      Lane::Attention::unwatched)
    return;
  lane.next_joining = joining_.load(std::memory_order_relaxed);
  // Partner: `adopt_lanes`.
  while (!joining_.compare_exchange_weak(lane.next_joining, &lane, std::memory_order_release,
                                         std::memory_order_relaxed)) {
  }
}

inline Inbox::Entrance Inbox::take_ticket(Lane& lane, Admission admission) noexcept {
  const std::uint64_t refusing = admission == Admission::ignore_close ? gone_bit : closed_bit;
  bool bounded = admission == Admission::refuse_if_full || admission == Admission::wait_if_full;
  std::uint64_t gate = gate_.load(std::memory_order_relaxed);
  while ((gate & refusing) == 0) {
    if (bounded && full(lane, gate)) {
      if (admission == Admission::refuse_if_full) return {PostResult::full};
      if (stopped_.load(std::memory_order_relaxed)) return {PostResult::stopped};
      bounded = !within_overdraft(gate) && wait_for_room(lane);
      gate = gate_.load(std::memory_order_relaxed);
    } else if (pass_gate(gate)) {
      return {PostResult::accepted, gate & ticket_mask};
    }
  }
  // Partner: `abandon`. The caller may now destroy a task that the loop has written to.
  static_cast<void>(gate_.load(std::memory_order_acquire));
  return {PostResult::closed};
}

inline bool Inbox::full(Lane& lane, std::uint64_t gate) const noexcept {
  // `gate` may be older than the count of freed tasks, so the difference may be negative.
  const auto looks_full = [&] { return (gate & ticket_mask) >= lane.known_freed + capacity_; };
  if (!looks_full()) [[likely]]
    return false;
  lane.known_freed = freed_.load(std::memory_order_relaxed);
  return looks_full();
}

// A loop that takes nothing may be waiting for this very thread, in a join for instance. The
// overdraft lets the thread finish, and grows only with the logarithm of the time in case it never
// does.
bool Inbox::within_overdraft(std::uint64_t gate) const noexcept {
  constexpr std::uint64_t step = 131'072;
  const auto steps =
      static_cast<std::uint64_t>(std::bit_width(impatient_posts_.load(std::memory_order_relaxed)));
  return (gate & ticket_mask) < freed_.load(std::memory_order_relaxed) + capacity_ + steps * step &&
         steps != 0;
}

// Gives false if the post has run out of patience, and is to go past the capacity.
bool Inbox::wait_for_room(Lane& lane) noexcept {
  constexpr auto patience = std::chrono::milliseconds(100);
  constexpr int times_while_running = 20;
  // Partner: `wake_producers`.
  const std::uint32_t crowd = crowded_.fetch_or(1, std::memory_order_acquire) | 1;
  full_fence();  // Partner: `wake_producers`.
  const std::uint64_t gate = gate_.load(std::memory_order_relaxed);
  if ((gate & closed_bit) != 0 || stopped_.load(std::memory_order_relaxed) || !full(lane, gate))
    return true;

  for (int times = 1;; ++times) {
    const std::uint64_t freed = freed_.load(std::memory_order_relaxed);
    if (futex_wait(crowded_, crowd, std::chrono::steady_clock::now() + patience)) return true;
    if (freed_.load(std::memory_order_relaxed) != freed) {
      times = 0;
    } else if (times >= times_while_running || !running_.load(std::memory_order_relaxed)) {
      impatient_posts_.fetch_add(1, std::memory_order_relaxed);
      return false;
    }
  }
}

Stamp Inbox::stamp() noexcept {
  const Stamp now = stamper_.stamp();
  if (now != no_stamp && first_ungathered() == no_stamp)
    first_ungathered_.store(now, std::memory_order_relaxed);
  return now;
}

void Inbox::salvage(Lane& lane) noexcept {
  // Partner: `discard_for_all_salvagers`.
  if (salvagers_.fetch_add(1, std::memory_order_acq_rel) != 0) return;
  lane.in_use = true;  // A task's destructor may post, and so let go of idle lanes.
  discard_for_all_salvagers();
  lane.in_use = false;
}

}  // namespace tickloop::detail
