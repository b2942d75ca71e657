// Frees the memory that a burst left behind, but not between two bursts. Loop thread only.
#pragma once

#include "core/core.hpp"

namespace tickloop::detail {

class MemoryTrimmer {
 public:
  explicit MemoryTrimmer(Core& core) noexcept : core_(core) {}

  /// Trims once there has been a surplus for `delay`. Returns when to call again.
  TimePoint when_idle() noexcept {
    if (!has_surplus()) return due_ = never;
    const TimePoint now = std::chrono::steady_clock::now();
    if (due_ == never) due_ = now + delay;
    if (now < due_) return due_;
    trim();
    return due_ = never;
  }

  /// Trims now, unless a run in the last second did so: bursts are then the loop's steady state.
  void after_run() noexcept {
    if (!has_surplus()) return;
    const TimePoint now = std::chrono::steady_clock::now();
    if (now - trimmed_after_run_ < 4 * delay) return;
    core_.dispatcher.set_activity(Activity::housekeeping);
    trim();
    trimmed_after_run_ = now;
  }

 private:
  static constexpr Duration delay = 250ms;

  bool has_surplus() const noexcept {
    return core_.promises.heap.has_surplus() || core_.callbacks.has_surplus() ||
           core_.mailbox->posts.has_surplus() || core_.mailbox->completions.has_surplus();
  }

  void trim() noexcept {
    core_.promises.heap.trim();
    core_.callbacks.trim();
    core_.mailbox->posts.trim();
    core_.mailbox->completions.trim();
  }

  Core& core_;
  TimePoint due_ = never;
  TimePoint trimmed_after_run_;
};

}  // namespace tickloop::detail
