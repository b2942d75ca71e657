// A turn is one iteration of the loop: the order in which a profile takes callbacks from the
// sources. It can be suspended after any callback and resumed there, so slicing a run never changes
// the order. Loop thread only.
#pragma once

#include <cstdint>
#include <memory>

#include "core/core.hpp"
#include "core/slice.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

/// Decides when the current call of `run` must return.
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

  void go_turn_by_turn() noexcept { turn_by_turn_ = true; }

  void set_stopping(bool stopping) noexcept {
    stopping_ = stopping;
    may_end_early_ = may_end_early_ || stopping;
  }

  const Slice& slice() const noexcept { return slice_; }
  bool stopping() const noexcept { return stopping_; }
  bool made_progress() const noexcept { return core_.dispatcher.progress() != progress_before_; }

  /// Called after a callback. Returns whether the turn must be suspended.
  bool must_pause() const noexcept {
    if (!may_end_early_) [[likely]]
      return false;
    return slice_is_over();
  }
  /// Whether the next turn follows at once.
  bool may_go_on() const noexcept {
    if (turn_by_turn_ || must_pause()) [[unlikely]]
      return false;
    return core_.agenda.alive();
  }

 private:
  bool slice_is_over() const noexcept {
    if (stopping_) return true;
    // Keep running while a rejection is queued to be reported.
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

class Turn {
 public:
  enum class Next : std::uint8_t { go_on, wait };

  virtual ~Turn() = default;

  /// Runs turns for as long as the limits allow.
  virtual Next run() = 0;
  /// Called when the loop has emptied, so that the next run starts a new turn.
  virtual void reset() noexcept = 0;
  /// Whether a loop with nothing referenced may exit at this point of the turn.
  virtual bool at_exit() const noexcept { return true; }
  /// Whether the turn was suspended at a point where no checkpoint may run.
  virtual bool inside_batch() const noexcept { return false; }
};

std::unique_ptr<Turn> make_browser_turn(Core& core, WorkSources& sources, const RunLimits& limits);
std::unique_ptr<Turn> make_node_turn(Core& core, WorkSources& sources, const RunLimits& limits);

}  // namespace tickloop::detail
