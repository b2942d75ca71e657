#include "files/reader_slots.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace tickloop::detail {

void ReaderSlots::Slot::hold_back(PoolJob& opening) {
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
