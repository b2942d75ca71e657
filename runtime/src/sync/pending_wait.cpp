#include "sync/pending_wait.hpp"

#include "core/core.hpp"

namespace tickloop::detail {
namespace {

class RefusedWait final : public PendingWait, public OnLoopHeap {
 public:
  RefusedWait(PromiseState& result, std::exception_ptr reason) noexcept
      : reason_(std::move(reason)) {
    begin_wait(&result, Role::passive, {});
    owner()->cancel_later(*this);
  }

 private:
  std::string describe() const override { return {}; }
  std::exception_ptr cancellation() const noexcept override { return reason_; }

  std::exception_ptr reason_;
};

}  // namespace

void PendingWait::begin_wait(PromiseState* result, Role role,
                             const std::stop_token& stop) noexcept {
  Owner& owner = role == Role::unowned ? current_context->owners->nobody : current_owner();
  role_ = role;
  role == Role::job ? join(owner, birth_of_a_job) : join(owner);
  if (role == Role::job) owner.add_jobs(1);
  if (role == Role::passive) ++owner.passive_count_;
  promise_ = Producer<PromiseState>(result);
  if (result != nullptr) result->set_maker(this);
  listen(stop, owner.token(), site);
}

Producer<PromiseState> PendingWait::end_wait() noexcept {
  Owner* const former = owner();
  if (former == nullptr) return {};
  stop_listening();
  if (std::exchange(keeps_loop_alive_, false)) {
    --current_core->agenda.alive_count;
    current_context->tell_host();
  }
  if (role_ == Role::passive) --former->passive_count_;
  if (role_ == Role::job) former->remove_jobs(1);
  leave();
  if (promise_.get() != nullptr && promise_->maker() == this) {
    promise_->set_maker(nullptr);
    promise_->set_demand(PromiseState::Demand::plain);
  }
  return std::move(promise_);
}

void PendingWait::keep_loop_alive() noexcept {
  if (!std::exchange(keeps_loop_alive_, true)) ++current_core->agenda.alive_count;
  current_context->tell_host();
}

void refuse_wait(PromiseState& promise, std::exception_ptr reason) {
  if (const Owner& owner = current_owner(); !owner.cancelled() || owner.dead())
    return promise.reject(std::move(reason));
  new RefusedWait(promise, std::move(reason));
}

}  // namespace tickloop::detail
