// A loop's sources of work that have state of their own. The others are only a queue of tasks.
// Loop thread only.
#pragma once

#include <optional>

#include "sources/alarm.hpp"
#include "sources/frames.hpp"
#include "sources/idle_callbacks.hpp"
#include "sources/immediates.hpp"
#include "sources/phase_hooks.hpp"
#include "sources/sequencer.hpp"
#include "sources/timers.hpp"
#include "sources/watchers.hpp"

namespace tickloop::detail {

class WorkSources {
 public:
  WorkSources(Core& core, double frame_rate);

  /// Clears a callback of any kind, and says whether it had yet to run.
  bool clear(CallbackId id) noexcept { return timers.clear(id) || clear_other(id); }
  void set_referenced(CallbackId id, bool referenced) noexcept;
  /// Clears every callback, and says whether there was one.
  bool discard() noexcept;

  Timers timers;
  Immediates immediates;
  Frames frames;
  Watchers watchers;
  IdleCallbacks idle;
  PhaseHooks phase_hooks;
  Alarms alarms;
  /// Only on the simulated clock.
  std::optional<Sequencer> sequencer;

 private:
  [[gnu::noinline]] bool clear_other(CallbackId id) noexcept;

  Core& core_;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local WorkSources* current_sources;

/// Throws `std::logic_error` on a thread that has no loop.
inline WorkSources& this_sources() {
  static_cast<void>(this_context());
  return *current_sources;
}

}  // namespace tickloop::detail
