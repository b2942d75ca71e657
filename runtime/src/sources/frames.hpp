// The rendering step: animation frame callbacks, then the app's hook. Loop thread only.
#pragma once

#include <cstddef>
#include <functional>

#include "core/core.hpp"
#include "tickloop/rendering.hpp"

namespace tickloop::detail {

class Frames {
 public:
  Frames(Core& core, double per_second);

  CallbackId request(TaskInit callback, Site site);
  void request_render(Site site);
  void set_hook(std::function<void(TimePoint)> hook, Site site) noexcept;
  void set_rate(double per_second);

  /// `never` while no frame is wanted, and during one.
  [[nodiscard]] TimePoint due() const noexcept { return core_.agenda.deadline_of(Source::frame); }
  [[nodiscard]] bool under_way() const noexcept { return under_way_; }
  [[nodiscard]] TimePoint time() const noexcept { return time_; }

  [[nodiscard]] const FrameCounts& counts() const noexcept { return counts_; }

  void begin_if_due(TimePoint now) noexcept;
  /// Runs the frame's next callback, or ends the frame and says false.
  bool run_next();

  /// Every callback has been cleared.
  void discard() noexcept;

 private:
  void schedule() noexcept;
  void set_under_way(bool under_way) noexcept;

  Core& core_;
  /// Frames fall on a grid that starts with the loop.
  TimePoint origin_;
  Duration period_{};
  /// Of the latest frame: when it was due, and the point of the grid at which it began.
  TimePoint was_due_;
  TimePoint time_;
  Duration lateness_{};
  FrameCounts counts_;
  IdQueue callbacks_;
  std::size_t left_ = 0;
  bool under_way_ = false;
  bool must_render_ = false;
  CallbackId render_request_;
  std::function<void(TimePoint)> hook_;
  Site hook_site_;
};

}  // namespace tickloop::detail
