// The rendering step: animation frame callbacks, then the application's hook. Loop thread only.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <stdexcept>

#include "core/core.hpp"
#include "tickloop/callbacks.hpp"

namespace tickloop::detail {

class Frames {
 public:
  explicit Frames(Core& core) : core_(core), origin_(core.clock.now()) {
    set_rate(core.rules.frame_rate);
  }

  CallbackId request(TaskInit callback, Site site) {
    const CallbackId id =
        core_.callbacks.add_to(callbacks_, core_.promises.heap, callback, site, Kind::frame);
    core_.callbacks.task(id).stamp = core_.clock.stamp();
    if (due() == never && !under_way_ && !paced_by_application_) schedule();
    core_.agenda.announce_change();
    return id;
  }

  void request_render(Site site) {
    if (!core_.callbacks.live(render_request_)) render_request_ = request(TaskInit([] {}), site);
  }

  void set_hook(std::function<void(TimePoint)> hook, Site site) noexcept {
    hook_.swap(hook);
    hook_site_ = site;
  }

  void set_rate(double per_second) {
    if (!(per_second > 0 && per_second <= 1e6)) {
      throw std::invalid_argument("tickloop: the frame rate must be above 0 and at most a million");
    }
    period_ = Delay(std::chrono::duration<double>(1 / per_second)).length();
    paced_by_application_ = false;
    if (!callbacks_.empty() && !under_way_) schedule();
  }

  /// Returns `never` while no frame is requested, and during a frame.
  TimePoint due() const noexcept { return core_.agenda.deadline_of(Source::frame); }
  bool under_way() const noexcept { return under_way_; }
  TimePoint time() const noexcept { return time_; }

  const FrameCounts& counts() const noexcept { return counts_; }

  void begin_if_due(TimePoint now) noexcept {
    if (due() == never || now < due()) return;
    lateness_ = now - due();
    begin(now - lateness_ % period_, due());
  }

  /// Returns whether a frame is under way now.
  bool begin_for_application(TimePoint time) noexcept {
    paced_by_application_ = true;
    if (under_way_) requested_next_ = time;
    if (under_way_ || callbacks_.empty()) return under_way_;
    lateness_ = {};
    begin(time, core_.clock.now());
    return true;
  }

  /// Runs the frame's next callback, or ends the frame and returns false.
  bool run_next() {
    while (left_ > 0) {
      --left_;
      const CallbackId id = callbacks_.pop();
      if (!core_.callbacks.live(id)) continue;
      if (!std::exchange(must_render_, true)) {
        ++counts_.rendered;
        counts_.late += lateness_ > period_ / 2 ? 1U : 0U;
        counts_.dropped += static_cast<std::uint64_t>(lateness_ / period_);
      }
      const TaskSlot& task = core_.callbacks.task(id);
      core_.dispatcher.run({Source::frame, task.site, task.stamp, was_due_},
                           [&] { core_.callbacks.run(id); });
      return true;
    }
    if (std::exchange(must_render_, false) && hook_) {
      core_.dispatcher.run({Source::frame, hook_site_}, [this] { hook_(time_); });
      return true;
    }
    set_under_way(false);
    if (const std::optional<TimePoint> next = std::exchange(requested_next_, std::nullopt))
      return begin_for_application(*next);
    // Counted from the end of this frame, so that tasks get a turn however slow frames are.
    if (!callbacks_.empty() && !paced_by_application_) {
      schedule();
      counts_.dropped += static_cast<std::uint64_t>((core_.clock.now() - time_) / period_);
    }
    return false;
  }

  /// Called after every callback has been cleared.
  void discard() noexcept {
    callbacks_ = {};
    left_ = 0;
    must_render_ = false;
    requested_next_.reset();
    set_under_way(false);
    core_.agenda.set_deadline(Source::frame, never);
  }

 private:
  void begin(TimePoint time, TimePoint was_due) noexcept {
    time_ = time;
    was_due_ = was_due;
    core_.agenda.set_deadline(Source::frame, never);
    left_ = std::min(callbacks_.size(), core_.rules.phase_cap);
    set_under_way(true);
  }

  void schedule() noexcept {
    core_.agenda.set_deadline(Source::frame, next_on_grid(origin_, period_, core_.clock.now()));
  }

  void set_under_way(bool under_way) noexcept {
    if (std::exchange(under_way_, under_way) == under_way) return;
    core_.agenda.set_ready(Source::frame, under_way);
    core_.agenda.alive_count += under_way ? 1 : -1;
  }

  Core& core_;
  /// Frames fall on a grid that starts with the loop.
  TimePoint origin_;
  Duration period_{};
  /// When the latest frame was due, and the point of the grid at which it began.
  TimePoint was_due_;
  TimePoint time_;
  Duration lateness_{};
  FrameCounts counts_;
  IdQueue callbacks_;
  std::size_t left_ = 0;
  bool under_way_ = false;
  bool paced_by_application_ = false;
  /// A vsync that came during a frame.
  std::optional<TimePoint> requested_next_;
  bool must_render_ = false;
  CallbackId render_request_;
  std::function<void(TimePoint)> hook_;
  Site hook_site_;
};

}  // namespace tickloop::detail
