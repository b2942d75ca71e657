// Work that is out on another thread, and the way back for its result. Loop thread only, except
// where noted.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "base/cpu.hpp"
#include "core/observer.hpp"
#include "core/resource.hpp"

namespace tickloop::detail {

struct Mailbox;

/// Until it is back, or given up, simulated time stands still.
class Operation : public LoopResource {
 public:
  virtual ~Operation() { leave_loop(); }

  /// It has been attached, and now goes out.
  void begin(PoolLane lane, const LaneView* view) noexcept;
  bool begun() const noexcept { return mailbox_ != nullptr; }
  /// The loop stops waiting for this, which is still out.
  void give_up() noexcept;

  // Any thread, while it is out.

  /// The work starts now, on a thread that has just run a job from `preceded_by`.
  void mark_started(Site preceded_by) noexcept;
  /// It waits for something that a seed cannot fix, such as a name server.
  void mark_waiting_outside() noexcept { waits_outside_.store(true, std::memory_order_relaxed); }
  /// Once: gives the operation to the loop, which calls `complete` unless it was given up, and then
  /// deletes it. If the loop is gone it is deleted here. `backlog` is about how long the short jobs
  /// behind it will take, during which the loop may nap.
  void hand_back(Duration backlog = {}) noexcept;
  /// Asks at once for the cache lines that the other thread wrote last.
  void prefetch() const noexcept {
    for (std::uintptr_t offset = 0; offset < 192; offset += 64)
      prefetch_for_write(reinterpret_cast<const std::byte*>(this) + offset);
  }

 protected:
  virtual void complete() = 0;

 private:
  friend class Sequencer;

  bool waits_outside() const noexcept { return waits_outside_.load(std::memory_order_relaxed); }
  void finish_on_loop();
  void leave_loop() noexcept;

  PoolTiming timing_;
  std::size_t place_in_sequencer_ = 0;
  std::atomic<bool> waits_outside_{false};
  Mailbox* mailbox_ = nullptr;
  /// A loop gives up its operations before it goes, so only then is a count needed. During the post
  /// in `hand_back`, the thread's queue keeps the mailbox alive.
  std::shared_ptr<Mailbox> mailbox_once_given_up_;
};

}  // namespace tickloop::detail
