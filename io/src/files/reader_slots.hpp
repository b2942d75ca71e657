// Limits how many files `read_chunks` has open, so that any number of calls can be queued. Loop
// thread only.
//
// The limit is a quarter of the process's descriptors. Readers that have a slot may be waiting for
// a reader that has none, as in a merge, so the limit rises while no reader makes progress.
#pragma once

#include <sys/resource.h>

#include <algorithm>

#include "files/turnstile.hpp"
#include "pool/pool_job.hpp"

namespace tickloop::detail {

class ReaderSlots final : public Turnstile {
 public:
  class Slot : public Entry {
   public:
    explicit Slot(std::shared_ptr<ReaderSlots> slots) noexcept
        : Entry(Use::read), slots_(std::move(slots)) {}
    ~Slot() { note_progress(); }

    /// Holds `opening` back until there is a slot.
    void hold_back(PoolJob& opening) {
      ReaderSlots& slots = *slots_;
      if (slots.waiting_.empty()) {
        rlimit descriptors{};
        getrlimit(RLIMIT_NOFILE, &descriptors);
        slots.limit_ = slots.step_ = std::clamp<rlim_t>(descriptors.rlim_cur / 4, 1, 4096);
        slots.patience_ = 1s;
        if (slots.inside_ >= slots.limit_) slots.watch_for_stall(opening.site());
      }
      enter(slots_, opening);
    }
    void note_progress() noexcept { slots_->progressed_ = true; }

   private:
    std::shared_ptr<ReaderSlots> slots_;
  };

 private:
  void on_nobody_waiting() noexcept override { clear_timer(std::exchange(stall_timer_, {})); }
  void watch_for_stall(Site site) {
    const auto look = [this, site] {
      if (!std::exchange(progressed_, false)) {
        limit_ += step_;
        patience_ = std::min<Duration>(patience_ * 4, 1min);
      }
      watch_for_stall(site);
      admit();
    };
    stall_timer_ = start_timer(patience_, TaskInit(look), site);
  }

  std::size_t step_ = 0;
  Duration patience_{};
  bool progressed_ = false;
  TimerId stall_timer_;
};

}  // namespace tickloop::detail
