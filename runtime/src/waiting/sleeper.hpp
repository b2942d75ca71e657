// Blocks the loop's thread in real time, in the way that `Wait` asks for. Loop thread only.
#pragma once

#include "base/spinning.hpp"
#include "core/memory_trimmer.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

class Sleeper {
 public:
  Sleeper(Core& core, WorkSources& sources, MemoryTrimmer& trimmer, Wait mode) noexcept;

  /// Returns when a task has arrived, at `deadline`, or once nothing keeps the loop alive. May
  /// return early. Throws `std::runtime_error` if it would never return.
  void sleep_until(TimePoint deadline);
  /// In place of that, for a run that must not block.
  void skip_sleep();

 private:
  [[nodiscard]] bool nothing_can_wake() const noexcept;
  bool should_wake();
  void take_signals();
  void spin_until(TimePoint deadline);
  void spin_then_block(TimePoint deadline, TimePoint now, TimePoint trim_time);
  void block_until(TimePoint latest);

  Core& core_;
  WorkSources& sources_;
  MemoryTrimmer& trimmer_;
  Mailbox& mailbox_;
  Wait mode_;
  Spinner spinner_;
  /// Three in four wake-ups for a deadline take longer than this.
  Duration wake_latency_ = std::chrono::microseconds(10);
  bool had_senders_ = false;
};

/// Does `action` while the observer sees `activity`, unless the observer first has reports to
/// deliver. Says whether it had.
template <class F>
bool deliver_reports_or(Dispatcher& dispatcher, Activity activity, const F& action) {
  dispatcher.set_activity(activity);
  const OnExit resume([&] { dispatcher.set_activity(Activity::housekeeping); });
  if (dispatcher.deliver_reports()) return true;
  action();
  return false;
}

}  // namespace tickloop::detail
