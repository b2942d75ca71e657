#include "core/resource.hpp"

#include "base/non_blocking.hpp"
#include "base/process.hpp"
#include "core/core.hpp"

namespace tickloop::detail {

bool LoopResource::is_on_this_thread() const noexcept { return core_ == current_core; }

void LoopResource::check_thread() const {
  if (attached() && core_ != current_core)
    wrong_thread("I/O was started on a thread other than its loop's; use loop.sender()");
}

bool LoopResource::out_of_reach(const char* what) const noexcept {
  if (!attached() || core_ == current_core) return false;
  abort_unless_exiting(what, "on a thread other than its loop's, or by a second copy of tickloop");
  return true;
}

void LoopResource::attach(Site site, bool referenced) {
  core_ = &this_core();
  site_ = site;
  core_->resources.all.push_back(*this);
  set_referenced(referenced);
}

void LoopResource::detach() noexcept {
  if (!attached()) return;
  set_referenced(false);
  if (std::exchange(expects_outside_event_, false)) --core_->resources.expecting_outside_events;
  unlink();
  core_ = nullptr;
}

bool exiting_from_a_callback() noexcept {
  return current_core != nullptr && current_core->dispatcher.running && process_is_exiting();
}

void Losses::report() noexcept {
  if (count == 0) return;
  report_line([this] {
    return "output was lost: " + first +
           (count > 1 ? " (and " + std::to_string(count - 1) + " more)" : "");
  });
  count = 0;
}

void LoopResource::expect_outside_event() noexcept {
  if (!std::exchange(expects_outside_event_, true)) ++core_->resources.expecting_outside_events;
}

void LoopResource::toggle_referenced() noexcept {
  referenced_ = !referenced_;
  core_->resources.referenced += referenced_ ? 1 : -1;
  core_->agenda.alive_count += referenced_ ? 1 : -1;
  core_->promises.wake_outer_loop();
}

}  // namespace tickloop::detail
