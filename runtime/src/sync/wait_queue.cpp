#include "sync/wait_queue.hpp"

namespace tickloop::detail {

using Demand = PromiseState::Demand;

QueuedWait::~QueuedWait() {
  LinkFor<AnyWaitQueue>::unlink();
  if (stage_ != Stage::resting) --queue_->size_;
}

Producer<PromiseState> QueuedWait::finish() noexcept {
  if (queue_->kind_ == AnyWaitQueue::Kind::takes) Combination::commit(*promise(), true);
  Producer<PromiseState> result = end_wait();
  delete this;
  return result;
}

void QueuedWait::fail(std::exception_ptr reason) noexcept {
  if (queue_->kind_ == AnyWaitQueue::Kind::takes) Combination::commit(*promise(), false);
  PendingWait::fail(std::move(reason));
}

std::string QueuedWait::describe() const { return queue_->source_.describe_wait(); }

const char* QueuedWait::listed_as() const noexcept { return queue_->source_.wait_name(); }

bool QueuedWait::waits_for_an_owner() const noexcept {
  return queue_->source_.is_fed_by_an_owner();
}

void QueuedWait::cancel() noexcept {
  WaitSource& source = queue_->source_;
  PendingWait::cancel();
  source.on_wait_withdrawn();
}

void QueuedWait::on_unheld() noexcept {
  WaitSource& source = queue_->source_;
  delete this;
  source.on_wait_withdrawn();
}

// Earlier takes start first, and one of them may make this take lose its choice.
void QueuedWait::on_wanted() noexcept {
  AnyWaitQueue& queue = *queue_;
  Microtask::try_unlink();
  if (stage_ == Stage::resting) {
    stage_ = Stage::unstarted;
    queue.unstarted_.move_to_back(*this);
    ++queue.size_;
    on_wake();
  }
  const PromiseState& result = *promise();  // The caller holds a handle to it.
  while (result.maker() == this && stage_ == Stage::unstarted) queue.start_first();
}

void QueuedWait::on_unwanted() noexcept {
  Microtask::try_unlink();
  if (std::exchange(stage_, Stage::resting) == Stage::resting) return;
  queue_->resting_.move_to_back(*this);
  --queue_->size_;
  on_rest();
  queue_->source_.on_wait_withdrawn();
}

void AnyWaitQueue::add(QueuedWait& wait, PromiseState& promise,
                       const std::stop_token& stop) noexcept {
  wait.queue_ = this;
  ++size_;
  using enum PendingWait::Role;
  wait.begin_wait(&promise, kind_ == Kind::writes ? unowned : passive, stop);
  if (kind_ != Kind::writes) promise.watch_handles();
  if (kind_ != Kind::takes) return waiting_.push_back(wait);
  wait.stage_ = QueuedWait::Stage::unstarted;
  unstarted_.push_back(wait);
  promise.set_demand(Demand::unstarted);
  current_context->add_microtask(wait);
}

void AnyWaitQueue::start_first() noexcept {
  QueuedWait& take = unstarted_.front();
  if (take.promise()->demand() == Demand::unstarted)
    return Handle<PromiseState>(take.promise())->start_early();
  take.stage_ = QueuedWait::Stage::waiting;
  waiting_.move_to_back(take);
  source_.on_take_started(take);
}

QueuedWait* AnyWaitQueue::find_next() noexcept {
  while (!waiting_.empty()) {
    QueuedWait& wait = waiting_.front();
    if (wait.owner()->cancelled()) {
      wait.on_unwanted();  // Its owner's cancellation will reject it later.
    } else if (wait.is_cancelled()) {
      wait.cancel();
    } else {
      if (kind_ == Kind::takes) Combination::review(*wait.promise());
      if (wait.stage_ == QueuedWait::Stage::waiting) return &wait;
    }
  }
  return nullptr;
}

void AnyWaitQueue::cancel_all() noexcept {
  for (List<QueuedWait, AnyWaitQueue>* waits : {&waiting_, &unstarted_, &resting_}) {
    while (!waits->empty()) waits->front().PendingWait::cancel();
  }
}

void AnyWaitQueue::cancel_all_quietly() noexcept {
  start_all();
  while (QueuedWait* wait = next())
    wait->fail(std::make_exception_ptr(ExpectedCancellation(source_.describe_wait())));
  cancel_all();
}

}  // namespace tickloop::detail
