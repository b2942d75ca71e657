// A loop's sources of work that have their own state. Every other source is just a task queue. Loop
// thread only.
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
  explicit WorkSources(Core& core)
      : timers(core),
        immediates(core),
        frames(core),
        watchers(core),
        idle(core, timers, watchers),
        phase_hooks(core),
        core_(core) {
    if (core.clock.simulated()) sequencer.emplace(core);
  }

  /// Clears a callback of any kind, and returns whether it had yet to run.
  bool clear(CallbackId id) noexcept { return timers.clear(id) || clear_other(id); }
  void set_referenced(CallbackId id, bool referenced) {
    if (!core_.callbacks.set_referenced(id, referenced)) return;
    if (core_.callbacks.kind(id) == Kind::immediate) immediates.count_reference(referenced);
    if (!referenced) timers.note_unreferenced(id);
    core_.agenda.announce_change();
  }

  /// Clears every callback, and returns whether there was one.
  bool discard() noexcept {
    bool found = false;
    core_.callbacks.for_each([&](CallbackId id) { found = clear(id) || found; });
    timers.discard_batch();
    frames.discard();
    return found;
  }

  Timers timers;
  Immediates immediates;
  Frames frames;
  Watchers watchers;
  IdleCallbacks idle;
  PhaseHooks phase_hooks;
  List<Alarm> alarms;
  /// Only on the simulated clock.
  std::optional<Sequencer> sequencer;

 private:
  [[gnu::noinline]] bool clear_other(CallbackId id) noexcept {
    CallbackTable& callbacks = core_.callbacks;
    if (!callbacks.live(id) || callbacks.kind(id) == Kind::delay_list) return false;
    const Kind kind = callbacks.kind(id);
    if (kind == Kind::immediate && callbacks.referenced(id)) immediates.count_reference(false);
    if (kind == Kind::idle) idle.clear_timeout_of(id);
    if (kind == Kind::idle_hook) phase_hooks.note_idle_hook_cleared();
    callbacks.remove(id);
    core_.agenda.announce_change();
    return true;
  }

  Core& core_;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local WorkSources* current_sources;

/// Throws `std::logic_error` on a thread that has no loop.
inline WorkSources& this_sources() {
  static_cast<void>(this_context());
  return *current_sources;
}

}  // namespace tickloop::detail
