// The hooks of libuv's idle and prepare phases. Loop thread only.
#pragma once

#include <cstddef>
#include <vector>

#include "core/core.hpp"

namespace tickloop::detail {

class PhaseHooks {
 public:
  explicit PhaseHooks(Core& core) noexcept : core_(core) {}

  CallbackId add(TaskInit hook, Kind kind, Site site);
  void note_idle_hook_cleared() noexcept;

  /// Queues a call of each hook as a task of `Source::hook`, those of the idle phase first.
  void queue_all() {
    if (!hooks_.empty()) queue_each();
  }

  /// While there is one, the source is always ready.
  [[nodiscard]] bool has_idle_hook() const noexcept { return idle_hooks_ != 0; }

 private:
  void queue_each();
  void update_agenda() noexcept;

  Core& core_;
  /// Some may have been cleared.
  std::vector<CallbackId> hooks_;
  std::size_t idle_hooks_ = 0;
};

}  // namespace tickloop::detail
