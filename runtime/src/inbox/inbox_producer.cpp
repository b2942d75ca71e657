// The half of the inbox that posting threads run.
#include <climits>
#include <memory>

#include "inbox/lane.hpp"
#include "inbox/mailbox.hpp"
#include "inbox/thread_lanes.hpp"
#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {

PostResult Inbox::post(TaskInit task, Site site, Admission admission) {
  Lane* lane = find_lane(*this);
  if (lane == nullptr) [[unlikely]] {
    if (abandoned()) return PostResult::closed;
    lane = &join();
  }
  if (lane->in_use) [[unlikely]] {
    if (abandoned()) return PostResult::closed;
    misuse("a task's copy or move constructor posted to the loop that it was being posted to");
  }
  if (lane->at_array_end() && !lane->extend(admission == Admission::refuse_if_full)) [[unlikely]] {
    return closed() ? PostResult::closed : PostResult::full;
  }
  Task& slot = lane->next_slot();
  std::uint64_t ticket = 0;
  if (const PostResult result = take_ticket(*lane, admission, ticket);
      result != PostResult::accepted)
    return result;

  slot.stamp = mailbox_.stamper.stamp();
  if (slot.stamp != no_stamp && first_ungathered() == no_stamp)
    first_ungathered_.store(slot.stamp, std::memory_order_relaxed);
  lane->in_use = true;
  const OnExit finish([&] {
    publish(*lane, ticket);
    lane->in_use = false;
  });
  try {
    task.fill(slot, site);
  } catch (...) {
    TaskInit([] {}).fill(slot, site);  // The loop counts on a task for every ticket.
    throw;
  }
  return PostResult::accepted;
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

inline PostResult Inbox::take_ticket(Lane& lane, Admission admission,
                                     std::uint64_t& ticket) noexcept {
  const std::uint64_t refusing = admission == Admission::ignore_close ? gone_bit : closed_bit;
  const bool bounded =
      admission == Admission::refuse_if_full || admission == Admission::wait_if_full;
  std::uint64_t gate = gate_.load(std::memory_order_relaxed);
  while ((gate & refusing) == 0) {
    if (bounded && full(lane, gate)) [[unlikely]] {
      if (admission == Admission::refuse_if_full) return PostResult::full;
      if (stopped_.load(std::memory_order_relaxed)) return PostResult::stopped;
      wait_for_room(lane);
      gate = gate_.load(std::memory_order_relaxed);
      continue;
    }
    // Partners: `gather`, and the fences of `Parker::announce` and `abandon`.
    if (gate_.compare_exchange_weak(gate, gate + 1, std::memory_order_seq_cst,
                                    std::memory_order_relaxed)) {
      ticket = gate & ticket_mask;
      return PostResult::accepted;
    }
  }
  // Partner: `abandon`. The caller may now destroy a task that the loop has written to.
  static_cast<void>(gate_.load(std::memory_order_acquire));
  return PostResult::closed;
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

inline void Inbox::publish(Lane& lane, std::uint64_t ticket) noexcept {
  lane.publish(ticket);
  mailbox_.parker.unpark_after_fence();  // See `Mailbox::sleep_limit`.
  if (abandoned()) [[unlikely]]
    discard();
}

}  // namespace tickloop::detail
