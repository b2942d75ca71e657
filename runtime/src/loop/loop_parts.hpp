// Wires the parts of a loop together, and ends them in order. Loop thread only.
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "schedule/scheduler.hpp"
#include "waiting/hosted_waiting.hpp"
#include "waiting/sleeper.hpp"

namespace tickloop::detail {

class LoopParts {
 public:
  explicit LoopParts(const LoopOptions& settings);
  ~LoopParts();

  ShutdownReport shut_down(const ShutdownOptions& settings, Site site);
  /// From the first call on, the loop waits as a guest of the host's.
  int export_descriptor();

  const std::thread::id thread = std::this_thread::get_id();
  const LoopOptions options;
  Core core{options};
  WorkSources sources{core, options.frame_rate};

 private:
  std::unique_ptr<Waiting> make_waiting();
  bool end_borrowing_work(std::optional<TimePoint> deadline) noexcept;
  bool discard() noexcept;

  MemoryTrimmer trimmer_{core};
  Sleeper sleeper_{core, sources, trimmer_, options.wait};
  std::unique_ptr<Waiting> waiting_ = make_waiting();
  std::optional<HostedWaiting> hosted_;
  /// The work that a shutdown could not destroy, because a pool job that may borrow from it was
  /// still running, and the microtasks that would have resumed it.
  Owner spared_;
  List<Microtask> spared_microtasks_;

 public:
  Scheduler scheduler{core, sources, trimmer_, *waiting_};
};

}  // namespace tickloop::detail
