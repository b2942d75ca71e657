#include "tickloop/sender.hpp"

#include "inbox/mailbox.hpp"
#include "tickloop/detail/port.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

}  // namespace

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

}  // namespace detail

void Sender::reserve(std::size_t tasks) const {
  if (mailbox_) mailbox_->posts.reserve(tasks);
}

PostResult Sender::send(detail::TaskInit task, Site site, bool patient) const {
  using detail::Admission;
  if (!mailbox_) return PostResult::closed;
  Admission admission = Admission::refuse_if_full;
  if (patient) {
    const bool must_not_block = detail::current_loop != nullptr || detail::on_pool_thread;
    admission = must_not_block ? Admission::ignore_capacity : Admission::wait_if_full;
  }
  return mailbox_->posts.post(task, site, admission);
}

}  // namespace tickloop
