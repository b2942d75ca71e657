#include "tickloop/detail/sync/call.hpp"

#include "sync/pending_wait.hpp"

namespace tickloop::detail {
namespace {

/// The caller's side. Like a CPU job, a call that has begun may borrow from its caller.
class CallWait final : public PendingWait, public OnLoopHeap {
 public:
  CallWait(std::shared_ptr<RemoteCall> call, PromiseState& answer, const std::stop_token& stop,
           Site origin) noexcept
      : PendingWait(origin), call_(std::move(call)) {
    begin_wait(&answer, Role::job, stop);
    answer.observe(*this);
  }

  static constexpr const char* name = "call to another loop";

 private:
  std::string describe() const override { return name; }
  void cancel() noexcept override {
    if (promise()->pending() && call_->revoke()) fail(cancellation());
  }
  // To wait for a coroutine here could deadlock two loops.
  void tear_down() noexcept override {
    call_->block_while_on_stack();
    fail(cancellation());
  }

  std::shared_ptr<RemoteCall> call_;
};

}  // namespace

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
  if (is_cancelled(stop)) {
    refuse_as_cancelled(answer, [] { return CallWait::name; });
    return nullptr;
  }
  auto call = std::make_shared<RemoteCall>();
  new CallWait(call, answer, stop, site);
  return call;
}

}  // namespace tickloop::detail
