// The hooks of libuv's idle and prepare phases. Loop thread only.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <vector>

#include "core/core.hpp"

namespace tickloop::detail {

class PhaseHooks {
 public:
  explicit PhaseHooks(Core& core) noexcept : core_(core) {}

  CallbackId add(TaskInit hook, Kind kind, Site site) {
    hooks_.reserve(std::bit_ceil(hooks_.size() + 1));
    hooks_.push_back(core_.callbacks.add(hook, site, kind));
    if (kind == Kind::idle_hook) ++idle_hooks_;
    core_.promises.request_checkpoint();  // Makes a waiting application step the loop once.
    update_agenda();
    return hooks_.back();
  }

  void note_idle_hook_cleared() noexcept {
    --idle_hooks_;
    update_agenda();
  }

  /// Queues a call of each hook as a task of `Source::hook`, those of the idle phase first.
  void queue_all() {
    if (!hooks_.empty()) queue_each();
  }

  /// While there is an idle hook, `Source::hook` is always ready.
  bool has_idle_hook() const noexcept { return idle_hooks_ != 0; }

 private:
  void queue_each() {
    if (core_.queues.has_task(Source::hook))
      return;  // The phase cap has left tasks from the last round.
    CallbackTable& table = core_.callbacks;
    std::erase_if(hooks_, [&](CallbackId id) { return !table.live(id); });
    for (const Kind kind : {Kind::idle_hook, Kind::prepare_hook}) {
      for (const CallbackId id : hooks_) {
        const auto call = [this, &table, id] {
          update_agenda();
          if (table.live(id)) table.call(id);
        };
        if (table.kind(id) == kind)
          core_.queues.add(Source::hook, TaskInit(call), table.task(id).site);
      }
    }
  }

  void update_agenda() noexcept {
    core_.agenda.set_ready(Source::hook, has_idle_hook() || core_.queues.has_task(Source::hook));
  }

  Core& core_;
  /// May include hooks that have been cleared.
  std::vector<CallbackId> hooks_;
  std::size_t idle_hooks_ = 0;
};

}  // namespace tickloop::detail
