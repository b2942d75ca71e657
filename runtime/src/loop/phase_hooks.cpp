#include "loop/phase_hooks.hpp"

#include <algorithm>
#include <bit>

#include "loop/engine.hpp"

namespace tickloop::detail {

CallbackId PhaseHooks::add(TaskInit hook, Kind kind, Site site) {
  engine_.alert_host();
  hooks_.reserve(std::bit_ceil(hooks_.size() + 1));
  return hooks_.emplace_back(engine_.table.add(hook, site, kind, true));
}

void PhaseHooks::queue_each() {
  if (!engine_.queue(Source::hook).empty()) return;  // A phase cap has left some of the last round.
  CallbackTable& table = engine_.table;
  std::erase_if(hooks_, [&](CallbackId id) { return !table.live(id); });
  for (const Kind kind : {Kind::idle_hook, Kind::prepare_hook}) {
    for (const CallbackId id : hooks_) {
      const auto call = [&table, id] {
        if (table.live(id)) table.call(id);
      };
      if (table.kind(id) == kind) engine_.enqueue(Source::hook, call, table.task(id).site);
    }
  }
}

bool PhaseHooks::forbid_waiting() const noexcept {
  const CallbackTable& table = engine_.table;
  return std::ranges::any_of(
      hooks_, [&](CallbackId id) { return table.live(id) && table.kind(id) == Kind::idle_hook; });
}

}  // namespace tickloop::detail
