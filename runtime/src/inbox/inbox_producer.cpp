// What a posting thread does when the few instructions of `Inbox::post` are not enough.
#include <algorithm>
#include <memory>

#include "inbox/mailbox.hpp"
#include "inbox/thread_lanes.hpp"
#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {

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
  auto lane = std::make_unique<Lane>();
  remember_lane({mailbox_.shared_from_this(), this}, *lane);
  lane->next = joining_.load(std::memory_order_relaxed);
  // Partner: `adopt_lanes`.
  while (!joining_.compare_exchange_weak(lane->next, lane.get(), std::memory_order_release,
                                         std::memory_order_relaxed)) {
  }
  return *lane.release();
}

inline Inbox::Entrance Inbox::take_ticket(Lane& lane, Admission admission) noexcept {
  const std::uint64_t refusing = admission == Admission::ignore_close ? gone_bit : closed_bit;
  const bool bounded =
      admission == Admission::refuse_if_full || admission == Admission::wait_if_full;
  std::uint64_t gate = gate_.load(std::memory_order_relaxed);
  while ((gate & refusing) == 0) {
    if (bounded && full(lane, gate)) {
      if (admission == Admission::refuse_if_full) return {PostResult::full};
      if (stopped_.load(std::memory_order_relaxed)) return {PostResult::stopped};
      wait_for_room(lane);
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

void Inbox::wait_for_room(Lane& lane) noexcept {
  crowded_.store(1, std::memory_order_relaxed);
  full_fence();  // Partner: `wake_producers`.
  const std::uint64_t gate = gate_.load(std::memory_order_relaxed);
  if ((gate & closed_bit) == 0 && !stopped_.load(std::memory_order_relaxed) && full(lane, gate)) {
    futex_wait(crowded_, 1, never);
  }
}

Stamp Inbox::stamp() noexcept {
  const Stamp now = stamper_.stamp();
  if (now != no_stamp && first_ungathered() == no_stamp)
    first_ungathered_.store(now, std::memory_order_relaxed);
  return now;
}

void Inbox::salvage(Lane& lane) noexcept {
  lane.in_use = true;  // A task's destructor may post, and so let go of idle lanes.
  discard();
  lane.in_use = false;
}

}  // namespace tickloop::detail
