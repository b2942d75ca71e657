#include "files/reader_slots.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace tickloop::detail {

void ReaderSlots::Slot::enter(PoolJob& opening) {
  ReaderSlots& slots = *slots_;
  if (slots.waiting_.empty()) {
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    slots.limit_ = slots.step_ = std::clamp<rlim_t>(descriptors.rlim_cur / 4, 1, 4096);
    slots.patience_ = 1s;
    if (slots.taken_ >= slots.limit_) slots.watch_for_stall(opening.site());
  }
  opening_ = &opening;
  opening.add_prerequisite();
  slots.waiting_.push_back(*this);
  slots.admit();
}

void ReaderSlots::Slot::withdraw() noexcept {
  if (!linked()) return;
  unlink();
  slots_->admit();
}

void ReaderSlots::Slot::leave() noexcept {
  withdraw();
  if (!std::exchange(taken_, false)) return;
  --slots_->taken_;
  note_progress();
  slots_->admit();
}

void ReaderSlots::Slot::note_progress() noexcept { slots_->progressed_ = true; }

void ReaderSlots::admit() noexcept {
  for (; !waiting_.empty() && taken_ < limit_; ++taken_) {
    Slot& slot = waiting_.pop_front();
    slot.taken_ = true;
    slot.opening_->remove_prerequisite();
  }
  if (waiting_.empty() && stall_timer_ != TimerId{}) clear_timer(std::exchange(stall_timer_, {}));
}

void ReaderSlots::watch_for_stall(Site site) {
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

}  // namespace tickloop::detail
