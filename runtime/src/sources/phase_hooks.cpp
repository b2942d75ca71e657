#include "sources/phase_hooks.hpp"

#include <algorithm>
#include <bit>

namespace tickloop::detail {

CallbackId PhaseHooks::add(TaskInit hook, Kind kind, Site site) {
  hooks_.reserve(std::bit_ceil(hooks_.size() + 1));
  hooks_.push_back(core_.callbacks.add(hook, site, kind));
  if (kind == Kind::idle_hook) ++idle_hooks_;
  update_agenda();
  return hooks_.back();
}

void PhaseHooks::note_idle_hook_cleared() noexcept {
  --idle_hooks_;
  update_agenda();
}

void PhaseHooks::update_agenda() noexcept {
  core_.agenda.set_ready(Source::hook, has_idle_hook() || core_.queues.has_task(Source::hook));
  core_.promises.tell_host();
}

void PhaseHooks::queue_each() {
  if (core_.queues.has_task(Source::hook)) return;  // A phase cap has left some of the last round.
  CallbackTable& table = core_.callbacks;
  std::erase_if(hooks_, [&](CallbackId id) { return !table.live(id); });
  for (const Kind kind : {Kind::idle_hook, Kind::prepare_hook}) {
    for (const CallbackId id : hooks_) {
      const auto call = [this, &table, id] {
        update_agenda();
        if (table.live(id)) table.call(id);
      };
      if (table.kind(id) == kind)
        core_.queues.push(Source::hook, TaskInit(call), table.task(id).site);
    }
  }
}

}  // namespace tickloop::detail
