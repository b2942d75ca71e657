#include "sync/pending_wait.hpp"

#include "core/core.hpp"

namespace tickloop::detail {
namespace {

class RefusedWait final : public PendingWait, public OnLoopHeap {
 public:
  RefusedWait(PromiseState& result, std::exception_ptr reason) noexcept
      // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is a member
      : reason_(std::move(reason)) {
    begin_wait(&result, Role::passive, {});
    owner()->cancel_later(*this);
  }

 private:
  std::string describe() const override { return "a cancelled wait"; }
  std::exception_ptr cancellation() const noexcept override { return reason_; }

  std::exception_ptr reason_;
};

}  // namespace

void PendingWait::keep_loop_alive(bool keeps) noexcept {
  if (std::exchange(keeps_loop_alive_, keeps) == keeps) return;
  keeps ? ++current_core->agenda.alive_count : --current_core->agenda.alive_count;
  current_context->wake_outer_loop();
}

void refuse_wait(PromiseState& promise, std::exception_ptr reason) {
  if (const Owner& owner = current_owner(); !owner.cancelled() || owner.dead())
    return promise.reject(std::move(reason));
  new RefusedWait(promise, std::move(reason));
}

}  // namespace tickloop::detail
