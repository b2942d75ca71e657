#include <future>

#include "promise/errors.hpp"
#include "promise/owner_tree.hpp"
#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/detail/promise/coroutine.hpp"

namespace tickloop::detail {
namespace {

/// Points `source` at a new promise that is rejected with `reason`, and queues `reaction`.
void reject_in_its_place(Microtask& reaction, Handle<PromiseState>& source,
                         std::exception_ptr reason) {
  Handle<PromiseState> stand_in(source->make_alike());
  reaction.try_unlink();
  stand_in->attach(reaction);
  stand_in->reject(std::move(reason));
  source = std::move(stand_in);
}

class OwnedStep final : public Work, public OnLoopHeap {
 public:
  OwnedStep(Microtask& step, Owner& owner, PromiseState* promise) noexcept
      : Work(step.site), step_(&step), promise_(promise) {
    if (promise != nullptr) promise->set_maker(this);
    join(owner);
  }

  PromiseState* promise() const noexcept override { return promise_.get(); }
  void run() override {
    if (!owner()->admit(*this)) return;
    const EnteredOwner entered(*owner(), this);
    const EnteredLocals values(locals_);
    const OnExit end([this] { drop(); });
    std::exchange(step_, nullptr)->run();
  }
  void drop() noexcept override {
    leave();
    if (promise_.get() != nullptr && promise_->maker() == this) promise_->set_maker(nullptr);
    if (step_ != nullptr) step_->drop();
    delete this;
  }

 private:
  Microtask* step_;
  Producer<PromiseState> promise_;
  Locals locals_;
};

}  // namespace

void interrupt(Work& work, Microtask& reaction, Handle<PromiseState>& source) noexcept {
  if (!source->pending() || source->is_winding_down()) return;
  try {
    reject_in_its_place(reaction, source,
                        failure_at(ECANCELED, "the wait for a promise", work.site, work.owner()));
  } catch (const std::bad_alloc&) {
    work.owner()->cancel_later(work);
  }
}

Microtask& owned_step(Microtask& microtask, Owner& owner, PromiseState* promise) {
  try {
    return *new OwnedStep(microtask, owner, promise);
  } catch (...) {
    microtask.drop();
    throw;
  }
}

void Frame::label_running(std::string_view text) {
  const PromiseContext& context = *current_context;
  Work* work = context.running->work;
  if (!context.starting.empty() && context.starting.back().as_work()->owner() == &current_owner())
    work = context.starting.back().as_work();
  if (work == nullptr || work->as_frame() == nullptr) return;
  Label*& label = static_cast<Frame*>(work)->label_;
  if (label == nullptr) label = new Label;
  label->size = static_cast<std::uint8_t>(text.copy(label->text.data(), longest_label));
}

void Frame::drop() noexcept {
  const EnteredLocals entered(locals_);
  suspended_ = false;
  coroutine_.destroy();
}

void Frame::drop_label() noexcept { delete label_; }

void Frame::resume_with_locals() {
  const EnteredLocals entered(locals_);
  coroutine_.resume();
}

void ForeignFrame::run() {
  if (!is_due()) return;
  leave();
  resume_with_locals();
}

void ForeignFrame::drop() noexcept {
  try {
    if (source_.get() != nullptr && source_->abandoned())
      return reject_in_its_place(
          *this, source_,
          std::make_exception_ptr(std::future_error(std::future_errc::broken_promise)));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it stays suspended
  }
  leave();
}

}  // namespace tickloop::detail
