#include "loop/frames.hpp"

#include <algorithm>
#include <stdexcept>

#include "loop/engine.hpp"
#include "tickloop/loop.hpp"

namespace tickloop::detail {

TimePoint frame_time() { return Engine::current().frames.time(); }

Frames::Frames(Engine& engine) : engine_(engine), origin_(engine.clock.now()) {
  set_rate(engine.options.frame_rate);
}

void Frames::set_rate(double per_second) {
  if (!(per_second > 0 && per_second <= 1e6)) {
    throw std::invalid_argument("tickloop: the frame rate must be above 0 and at most a million");
  }
  period_ = Delay(std::chrono::duration<double>(1 / per_second)).length();
  if (due_ != never) schedule();
}

void Frames::schedule() noexcept {
  due_ = next_on_grid(origin_, period_, engine_.clock.now());
  engine_.deadlines_changed();
}

CallbackId Frames::request(TaskInit callback, Site site) {
  const CallbackId id = engine_.table.add_to(callbacks_, engine_.heap, callback, site, Kind::frame);
  engine_.table.task(id).stamp = engine_.clock.stamp();
  if (due_ == never && !under_way_) schedule();
  return id;
}

void Frames::request_render(Site site) {
  if (!engine_.table.live(render_request_)) render_request_ = request(TaskInit([] {}), site);
}

void Frames::set_hook(std::function<void(TimePoint)> hook, Site site) noexcept {
  hook_.swap(hook);
  hook_site_ = site;
}

void Frames::begin_if_due(TimePoint now) noexcept {
  if (due_ == never || now < due_) return;
  time_ = now - (now - due_) % period_;
  lateness_ = now - due_;
  was_due_ = std::exchange(due_, never);
  left_ = std::min(callbacks_.size(), engine_.options.phase_cap);
  under_way_ = true;
}

void Frames::discard() noexcept {
  callbacks_ = {};
  left_ = 0;
  under_way_ = must_render_ = false;
  due_ = never;
}

bool Frames::run_next() {
  while (left_ > 0) {
    --left_;
    const CallbackId id = callbacks_.pop();
    if (!engine_.table.live(id)) continue;
    if (!std::exchange(must_render_, true)) {
      ++counts_.rendered;
      counts_.late += lateness_ > period_ / 2 ? 1U : 0U;
      counts_.dropped += static_cast<std::uint64_t>(lateness_ / period_);
    }
    const Task& task = engine_.table.task(id);
    engine_.run_due(Source::frame, task.site, task.stamp, was_due_, [&] { engine_.table.run(id); });
    return true;
  }
  if (std::exchange(must_render_, false) && hook_) {
    engine_.run_due(Source::frame, hook_site_, no_stamp, never, [this] { hook_(time_); });
    return true;
  }
  // Counted from the end of this frame, so that tasks get a turn however slow frames are.
  if (std::exchange(under_way_, false) && !callbacks_.empty()) {
    schedule();
    counts_.dropped += static_cast<std::uint64_t>((engine_.clock.now() - time_) / period_);
  }
  return false;
}

}  // namespace tickloop::detail
