#include "tickloop/sender.hpp"

#include "inbox/inbox.hpp"
#include "promise/realm.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

/// A post to another loop has left the simulation.
[[gnu::noinline]] PostResult post_from_host(Inbox& inbox, TaskInit task, Site site,
                                            Admission admission) {
  if (&inbox != current_context->own_posts || inbox.closed())
    return inbox.post(task, site, admission);
  return inbox.post(TaskInit(current_realm()->adopt(task, site, false)), site, admission);
}

}  // namespace

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

bool thread_may_wait() noexcept { return current_context == nullptr && !on_pool_thread; }

}  // namespace detail

PostResult Sender::send(detail::TaskInit task, Site site, bool may_wait) const {
  if (!inbox_) return PostResult::closed;
  const auto admission =
      may_wait ? detail::Admission::wait_if_full : detail::Admission::refuse_if_full;
  if (detail::current_context != nullptr && detail::current_realm() != nullptr) [[unlikely]]
    return detail::post_from_host(*inbox_, task, site, admission);
  return inbox_->post(task, site, admission);
}

void Sender::reserve(std::size_t tasks) const {
  if (inbox_) inbox_->reserve(tasks);
}

}  // namespace tickloop
