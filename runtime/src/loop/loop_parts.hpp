// Wires the parts of a loop together, and ends them in order. Loop thread only.
#pragma once

#include <optional>
#include <thread>

#include "schedule/scheduler.hpp"

namespace tickloop::detail {

class LoopParts {
 public:
  explicit LoopParts(const LoopOptions& options);
  ~LoopParts();

  ShutdownReport shut_down(const ShutdownOptions& settings, Site site);

  const std::thread::id thread = std::this_thread::get_id();
  Core core;
  WorkSources sources{core};
  Scheduler scheduler{core, sources};

 private:
  bool end_borrowing_work(std::optional<TimePoint> deadline) noexcept;
  bool discard() noexcept;

  /// The work that a shutdown could not destroy, because a pool job that may refer to its variables
  /// was still running, and the microtasks that would have resumed that work.
  Owner spared_;
  List<Microtask> spared_microtasks_;
};

}  // namespace tickloop::detail
