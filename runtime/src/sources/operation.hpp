// Work that runs on another thread, and the delivery of its result to the loop. Loop thread only,
// except where noted.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/cpu.hpp"
#include "core/observer.hpp"
#include "core/resource.hpp"

namespace tickloop::detail {

struct Mailbox;
class Sequencer;

/// Simulated time stands still until the operation has completed or been given up.
class Operation : public LoopResource, public LinkFor<Sequencer> {
 public:
  virtual ~Operation() { leave_loop(); }

  /// Call after `attach`, just before passing the operation to another thread.
  void begin(PoolLane lane, const LaneView* view) noexcept;
  bool begun() const noexcept { return mailbox_ != nullptr; }
  /// The loop stops waiting for the operation, although the other thread still has it.
  void give_up() noexcept;

  // Any thread, while the operation is pending.

  /// The work starts now, on a thread that has just run a job from `preceded_by`.
  void mark_started(Site preceded_by) noexcept;
  /// Notes that the work waits for something that a seed cannot control, such as a name server.
  void mark_waiting_outside() noexcept { waits_outside_.store(true, std::memory_order_relaxed); }
  /// Call once. Passes the operation to the loop, which calls `complete` unless it was given up,
  /// and then deletes it. If the loop is destroyed, the operation is deleted here. `backlog`
  /// estimates how long the short jobs queued behind it will take, during which the loop may nap.
  void hand_back(Duration backlog = {}) noexcept;
  /// Prefetches, all together, the cache lines that the other thread wrote last.
  void prefetch() const noexcept {
    for (std::uintptr_t offset = 0; offset < 192; offset += 64)
      prefetch_for_write(reinterpret_cast<const std::byte*>(this) + offset);
  }

 protected:
  /// As `LoopResource::attach`, and also allocates what `begin` will need.
  void attach(Site site, bool referenced);
  virtual void complete() = 0;

 private:
  friend class Sequencer;

  bool waits_outside() const noexcept { return waits_outside_.load(std::memory_order_relaxed); }
  void finish_on_loop();
  void leave_loop() noexcept;

  PoolTiming timing_;
  std::uint32_t place_in_sequencer_ = 0;
  std::atomic<bool> waits_outside_{false};
  Mailbox* mailbox_ = nullptr;
  /// A loop gives up its operations before it is destroyed, so a counted reference is needed only
  /// from then on. During the post in `hand_back`, the thread's queue keeps the mailbox alive.
  std::shared_ptr<Mailbox> mailbox_once_given_up_;
};

}  // namespace tickloop::detail
