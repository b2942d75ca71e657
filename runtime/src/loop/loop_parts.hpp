// Wires the parts of a loop together, and ends them in order. Loop thread only.
#pragma once

#include <optional>
#include <thread>

#include "schedule/scheduler.hpp"

namespace tickloop::detail {

class LoopParts {
 public:
  explicit LoopParts(const LoopOptions& settings);
  ~LoopParts();

  ShutdownReport shut_down(const ShutdownOptions& settings, Site site);

  const std::thread::id thread = std::this_thread::get_id();
  const LoopOptions options;
  Core core{options};
  WorkSources sources{core, options.frame_rate};
  Scheduler scheduler{core, sources, options.wait};

 private:
  bool end_borrowing_work(std::optional<TimePoint> deadline) noexcept;
  bool discard() noexcept;

  /// The work that a shutdown could not destroy, because a pool job that may refer to its variables
  /// was still running, and the microtasks that would have resumed that work.
  Owner spared_;
  List<Microtask> spared_microtasks_;
};

}  // namespace tickloop::detail
