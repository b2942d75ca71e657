// The hooks of libuv's idle and prepare phases. Loop thread only.
#pragma once

#include <vector>

#include "timers/callback_table.hpp"

namespace tickloop::detail {

class Engine;

class PhaseHooks {
 public:
  explicit PhaseHooks(Engine& engine) noexcept : engine_(engine) {}

  CallbackId add(TaskInit hook, Kind kind, Site site);

  /// Queues a call of each hook as a task of `Source::hook`, those of the idle phase first.
  void queue_all() {
    if (any()) queue_each();
  }

  /// May count hooks that have been cleared.
  [[nodiscard]] bool any() const noexcept { return !hooks_.empty(); }

  [[nodiscard]] bool forbid_waiting() const noexcept;

 private:
  void queue_each();

  Engine& engine_;
  std::vector<CallbackId> hooks_;
};

}  // namespace tickloop::detail
