#include "tickloop/detail/sync/call.hpp"

#include "sync/pending_wait.hpp"

namespace tickloop::detail {

bool RemoteCall::begin() noexcept {
  thread_ = std::this_thread::get_id();
  Stage queued = Stage::queued;
  return stage_.compare_exchange_strong(queued, Stage::on_stack);
}

void RemoteCall::leave_stack() noexcept {
  stage_ = Stage::left_stack;
  stage_.notify_all();
}

bool RemoteCall::revoke() noexcept {
  Stage queued = Stage::queued;
  if (stage_.compare_exchange_strong(queued, Stage::revoked)) return true;
  stop_.request_stop();
  return false;
}

void RemoteCall::block_while_on_stack() const noexcept {
  if (stage_ == Stage::on_stack && thread_ != std::this_thread::get_id())
    stage_.wait(Stage::on_stack);
}

std::shared_ptr<RemoteCall> start_call(PromiseState& answer, const std::stop_token& stop,
                                       Site site) {
  static constexpr const char* name = "call to another loop";
  if (is_cancelled(stop)) {
    refuse_as_cancelled(answer, [] { return name; });
    return nullptr;
  }
  auto call = std::make_shared<RemoteCall>();
  const auto withdraw = [call](bool for_good) {
    // Blocks only until the first suspension: waiting for a whole coroutine could deadlock two
    // loops.
    if (for_good) call->block_while_on_stack();
    return for_good || call->revoke();
  };
  // Like a CPU job, a call that has begun may refer to its caller's variables.
  new RemoteWait(name, answer, PendingWait::Role::job, withdraw, stop, site);
  return call;
}

}  // namespace tickloop::detail
