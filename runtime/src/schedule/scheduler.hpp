// Runs turns until the loop is empty or the slice is over, and waits between them. Loop thread
// only.
#pragma once

#include <memory>

#include "core/memory_trimmer.hpp"
#include "core/waiting.hpp"
#include "schedule/turn.hpp"

namespace tickloop::detail {

class Scheduler {
 public:
  Scheduler(Core& core, WorkSources& sources, MemoryTrimmer& trimmer, Waiting& waiting);

  RunResult run(const Slice& slice);
  /// Ends the present run, or else the next.
  void stop() noexcept;
  void cancel_stop() noexcept { limits_.set_stopping(false); }
  /// All work has been discarded.
  void reset() noexcept { turn_->reset(); }

  [[nodiscard]] Waiting& waiting() const noexcept { return *waiting_; }
  void set_waiting(Waiting& waiting) noexcept { waiting_ = &waiting; }

 private:
  StopReason run_turns();
  void end_run() noexcept;

  Core& core_;
  WorkSources& sources_;
  MemoryTrimmer& trimmer_;
  Waiting* waiting_;
  RunLimits limits_{core_};
  std::unique_ptr<Turn> turn_;
};

}  // namespace tickloop::detail
