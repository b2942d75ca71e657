#include "sync/stop_listener.hpp"

#include "core/core.hpp"
#include "inbox/inbox.hpp"

namespace tickloop::detail {

void StopListener::add_callback(Site site) noexcept {
  listening_ = false;
  callback_.emplace(stop_, OnStop{this, current_core, site});
  listening_ = true;
}

void StopListener::remove_callback() noexcept {
  callback_.reset();  // Waits for a call that is under way on another thread.
  if (self_for_task_) *std::exchange(self_for_task_, nullptr) = nullptr;
}

void StopListener::OnStop::operator()() const noexcept {
  if (current_core == loop && listener->listening_) return listener->on_stop();
  listener->self_for_task_ = std::make_shared<StopListener*>(listener);
  const auto task = [self = listener->self_for_task_] {
    if (*self != nullptr) (*self)->on_stop();
  };
  post_persistently(loop->mailbox->posts, task, site);
}

}  // namespace tickloop::detail
