#include "sync/cancellation.hpp"

#include "core/core.hpp"
#include "inbox/inbox.hpp"

namespace tickloop::detail {

bool is_cancellation(const std::exception_ptr& reason) noexcept {
  try {
    std::rethrow_exception(reason);
  } catch (const std::system_error& error) {
    return error.code() == std::errc::operation_canceled;
  } catch (...) {
    return false;
  }
}

void CancellableWait::listen_to(const std::stop_token& token, Site site) noexcept {
  token_ = token;
  callback_.emplace(token, OnStop{this, current_core, site});
  listening_ = true;
}

void CancellableWait::OnStop::operator()() const noexcept {
  if (current_core == loop && wait->listening_) {
    wait->on_stop();
    return;
  }
  until_memory_allows([this] { wait->self_for_task_ = std::make_shared<CancellableWait*>(wait); });
  const auto task = [self = wait->self_for_task_] {
    if (*self != nullptr) (*self)->on_stop();
  };
  post_persistently(loop->mailbox->posts, task, site);
}

}  // namespace tickloop::detail
