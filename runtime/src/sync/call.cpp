#include "tickloop/detail/sync/call.hpp"

#include "sync/cancellation.hpp"

namespace tickloop::detail {
namespace {

/// The caller's side. Like a CPU job, a call that has begun may borrow from its caller.
class CallWait final : public Microtask, CancellableWait, public OnLoopHeap {
 public:
  CallWait(std::shared_ptr<RemoteCall> call, PromiseState& answer, const std::stop_token& stop,
           Site origin) noexcept
      : Microtask(origin), call_(std::move(call)), answer_(&answer) {
    answer.observe(*this);
    join_current_owner(true);
    listen(stop, origin);
  }

  static std::exception_ptr cancellation() noexcept {
    return cancellation_of([] { return "call to another loop"; });
  }

 private:
  const char* describe() const noexcept override { return nullptr; }
  void run() override { delete this; }
  void drop() noexcept override {
    if (!call_->revoke()) call_->block_while_on_stack();
    delete this;
  }

  void cancel() noexcept override {
    cancelled_ = true;
    if (call_->revoke()) answer_->reject(cancellation());
  }
  bool is_ending() const noexcept override { return cancelled_ && answer_->pending(); }
  // To wait for a coroutine here could deadlock two loops.
  void end_now() noexcept override {
    call_->block_while_on_stack();
    answer_->reject(cancellation());
  }

  std::shared_ptr<RemoteCall> call_;
  Handle<PromiseState> answer_;
  bool cancelled_ = false;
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
  if (stop.stop_requested()) {
    answer.reject(CallWait::cancellation());
    return nullptr;
  }
  auto call = std::make_shared<RemoteCall>();
  new CallWait(call, answer, stop, site);
  return call;
}

}  // namespace tickloop::detail
