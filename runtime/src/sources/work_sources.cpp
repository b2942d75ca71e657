#include "sources/work_sources.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local WorkSources* current_sources = nullptr;

WorkSources::WorkSources(Core& core, double frame_rate)
    : timers(core),
      immediates(core),
      frames(core, frame_rate),
      watchers(core),
      idle(core, timers, watchers),
      phase_hooks(core),
      core_(core) {
  if (core.clock.simulated()) sequencer.emplace(core);
}

bool WorkSources::clear_other(CallbackId id) noexcept {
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

void WorkSources::set_referenced(CallbackId id, bool referenced) noexcept {
  if (!core_.callbacks.set_referenced(id, referenced)) return;
  if (core_.callbacks.kind(id) == Kind::immediate) immediates.count_reference(referenced);
  core_.agenda.announce_change();
}

bool WorkSources::discard() noexcept {
  bool found = false;
  core_.callbacks.for_each([&](CallbackId id) { found = clear(id) || found; });
  timers.discard_batch();
  frames.discard();
  return found;
}

}  // namespace tickloop::detail
