#include "tickloop/sender.hpp"

#include "tickloop/detail/port.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

}  // namespace

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

bool thread_may_wait() noexcept { return current_loop == nullptr && !on_pool_thread; }

}  // namespace detail

void Sender::reserve(std::size_t tasks) const {
  if (inbox_) inbox_->reserve(tasks);
}

}  // namespace tickloop
