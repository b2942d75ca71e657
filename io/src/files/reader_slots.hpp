// Limits how many files `read_chunks` has open, so that any number of calls can be queued. Loop
// thread only.
//
// The limit is a quarter of the process's descriptors. Readers that have a slot may be waiting for
// one that has none, as in a merge, so the limit rises while none of them gets anywhere.
#pragma once

#include <cstddef>
#include <memory>

#include "files/turnstile.hpp"
#include "pool/pool_job.hpp"

namespace tickloop::detail {

class ReaderSlots final : public Turnstile {
 public:
  class Slot : public Place {
   public:
    explicit Slot(std::shared_ptr<ReaderSlots> slots) noexcept
        : Place(false), slots_(std::move(slots)) {}
    ~Slot() { note_progress(); }

    /// Holds `opening` back until there is a slot.
    void hold_back(PoolJob& opening);
    void note_progress() noexcept { slots_->progressed_ = true; }

   private:
    std::shared_ptr<ReaderSlots> slots_;
  };

 private:
  void on_nobody_waiting() noexcept override { clear_timer(std::exchange(stall_timer_, {})); }
  void watch_for_stall(Site site);

  std::size_t step_ = 0;
  Duration patience_{};
  bool progressed_ = false;
  TimerId stall_timer_;
};

}  // namespace tickloop::detail
