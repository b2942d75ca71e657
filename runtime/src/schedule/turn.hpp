// The order in which a profile takes callbacks from the sources. A turn can be left after any
// callback and goes on from there, so slicing a run never changes the order. Loop thread only.
#pragma once

#include <memory>

#include "schedule/run_limits.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

class Turn {
 public:
  virtual ~Turn() = default;

  /// Runs turns for as long as the limits allow. False if it cannot go on without waiting.
  virtual bool run() = 0;
  /// The loop has emptied: the next run starts a new turn.
  virtual void reset() noexcept = 0;
  /// Whether a loop with nothing referenced ends here. Elsewhere its turn goes on.
  [[nodiscard]] virtual bool at_exit() const noexcept { return true; }
  /// Whether the turn was left where no checkpoint may come.
  [[nodiscard]] virtual bool inside_batch() const noexcept { return false; }
};

std::unique_ptr<Turn> make_browser_turn(Core& core, WorkSources& sources, const RunLimits& limits);
std::unique_ptr<Turn> make_node_turn(Core& core, WorkSources& sources, const RunLimits& limits);

}  // namespace tickloop::detail
