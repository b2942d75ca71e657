#include "tickloop/sender.hpp"

#include "inbox/inbox.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

}  // namespace

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

bool thread_may_wait() noexcept { return current_context == nullptr && !on_pool_thread; }

}  // namespace detail

PostResult Sender::send(detail::TaskInit task, Site site, bool may_wait) const {
  if (!inbox_) return PostResult::closed;
  return inbox_->post(
      task, site, may_wait ? detail::Admission::wait_if_full : detail::Admission::refuse_if_full);
}

void Sender::reserve(std::size_t tasks) const {
  if (inbox_) inbox_->reserve(tasks);
}

}  // namespace tickloop
