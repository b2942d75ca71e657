#include "tickloop/sender.hpp"

#include "inbox/inbox.hpp"
#include "inbox/pool_thread.hpp"
#include "promise/host_owner.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local JobContext* running_job = nullptr;

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

bool thread_may_wait() noexcept { return current_context == nullptr && !on_pool_thread; }

namespace {

[[gnu::noinline, gnu::cold]] PostResult post_in_context(Inbox& inbox, HostOwner* host,
                                                        TaskInit task, Site site,
                                                        Admission admission) {
  TaskWithLocals with_locals(task, site, false);
  const TaskInit whole = current_locals != nullptr ? TaskInit(std::move(with_locals)) : task;
  return host != nullptr ? host->post(inbox, whole, site, admission)
                         : inbox.post(whole, site, admission);
}

}  // namespace
}  // namespace detail

PostResult Sender::send(detail::TaskInit task, Site site, bool may_wait) const {
  if (!inbox_) return PostResult::closed;
  const auto admission =
      may_wait ? detail::Admission::wait_if_full : detail::Admission::refuse_if_full;
  detail::HostOwner* host = detail::current_context != nullptr ? detail::current_owner().host()
                            : detail::running_job != nullptr   ? detail::running_job->host.get()
                                                               : nullptr;
  if (host != nullptr || detail::current_locals != nullptr) [[unlikely]]
    return detail::post_in_context(*inbox_, host, task, site, admission);
  return inbox_->post(task, site, admission);
}

void Sender::reserve(std::size_t tasks) const {
  if (inbox_) inbox_->reserve(tasks);
}

}  // namespace tickloop
