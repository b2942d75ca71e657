// Says when the present call of `run` must return. Loop thread only.
#pragma once

#include <cstdint>

#include "core/core.hpp"
#include "core/slice.hpp"

namespace tickloop::detail {

class RunLimits {
 public:
  explicit RunLimits(const Core& core) noexcept : core_(core) {}

  /// `turn_by_turn` makes each turn return to the scheduler.
  void begin(const Slice& slice, bool turn_by_turn) noexcept {
    slice_ = slice;
    progress_before_ = core_.dispatcher.progress();
    may_end_early_ = stopping_ || slice.end != never || slice.goal != nullptr;
    turn_by_turn_ = turn_by_turn || slice.one_turn;
  }

  void set_stopping(bool stopping) noexcept {
    stopping_ = stopping;
    may_end_early_ = may_end_early_ || stopping;
  }

  [[nodiscard]] const Slice& slice() const noexcept { return slice_; }
  [[nodiscard]] bool stopping() const noexcept { return stopping_; }
  [[nodiscard]] bool made_progress() const noexcept {
    return core_.dispatcher.progress() != progress_before_;
  }

  /// Whether the turn must be left, now that a callback is over.
  [[nodiscard]] bool must_pause() const noexcept {
    if (!may_end_early_) [[likely]]
      return false;
    return slice_is_over();
  }
  /// Whether the next turn follows at once.
  [[nodiscard]] bool may_go_on() const noexcept {
    if (turn_by_turn_ || must_pause()) [[unlikely]]
      return false;
    return core_.agenda.alive();
  }

 private:
  [[nodiscard]] bool slice_is_over() const noexcept {
    if (stopping_) return true;
    // A rejection that is on its way to be reported must not be left behind.
    if (slice_.goal != nullptr)
      return slice_.goal->settled() && !core_.dispatcher.checkpoint.reports_queued();
    return made_progress() && core_.clock.now() >= slice_.end;
  }

  const Core& core_;
  Slice slice_;
  std::uint64_t progress_before_ = 0;
  bool may_end_early_ = false;
  bool turn_by_turn_ = false;
  bool stopping_ = false;
};

}  // namespace tickloop::detail
