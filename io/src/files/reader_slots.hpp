// Limits how many files `read_chunks` has open, so that any number of calls can be queued. Loop
// thread only.
//
// The limit is a quarter of the process's descriptors. Readers that have a slot may be waiting for
// one that has none, as in a merge, so the limit rises while none of them gets anywhere.
#pragma once

#include <cstddef>
#include <memory>

#include "pool/pool_job.hpp"

namespace tickloop::detail {

class ReaderSlots {
 public:
  class Slot : public Link {
   public:
    explicit Slot(std::shared_ptr<ReaderSlots> slots) noexcept : slots_(std::move(slots)) {}
    ~Slot() { leave(); }

    /// Holds `opening` back until there is a slot.
    void enter(PoolJob& opening);
    /// Gives up waiting, if it still waits.
    void withdraw() noexcept;
    void leave() noexcept;
    void note_progress() noexcept;

   private:
    friend class ReaderSlots;

    std::shared_ptr<ReaderSlots> slots_;
    PoolJob* opening_ = nullptr;
    bool taken_ = false;
  };

 private:
  void admit() noexcept;
  void watch_for_stall(Site site);

  List<Slot> waiting_;
  std::size_t taken_ = 0;
  std::size_t step_ = 0;
  std::size_t limit_ = 0;
  Duration patience_{};
  bool progressed_ = false;
  TimerId stall_timer_;
};

}  // namespace tickloop::detail
