#include "pool/pool_job.hpp"

#include "base/atomics.hpp"
#include "pool/io_core.hpp"

namespace tickloop::detail {

PoolJob::~PoolJob() { leave_io(); }

bool PoolJob::start(Site preceded_by) noexcept {
  mark_started(preceded_by);
  if (stop_requested()) return false;
  std::uint32_t seen = 0;
  while (!progress_.compare_exchange_weak(seen, seen | running_bit, std::memory_order_relaxed)) {
    if ((seen & cancelled_bit) != 0) return false;
  }
  return true;
}

void PoolJob::execute() noexcept {
  try {
    work();
  } catch (...) {
    fail(std::current_exception());
  }
}

void PoolJob::finish(Duration backlog) noexcept {
  // A job that saw the stop request may have cut its work short before the loop noticed the
  // request.
  const std::uint32_t after = finished_bit | (stop_requested() ? cancelled_bit : 0);
  // Partners: `running`, `has_ended` and `wait_until`.
  if ((progress_.fetch_or(after, std::memory_order_release) & awaited_bit) != 0)
    futex_wake(progress_, 1);
  hand_back(backlog);
}

bool PoolJob::running() const noexcept {
  // Partner: `finish`.
  return (progress_.load(std::memory_order_acquire) & (running_bit | finished_bit)) == running_bit;
}

bool PoolJob::has_ended() const noexcept {
  return is_over(progress_.load(std::memory_order_acquire));  // Partner: `finish`.
}

bool PoolJob::cancelled() const noexcept {
  return (progress_.load(std::memory_order_relaxed) & cancelled_bit) != 0 || stop_requested();
}

void PoolJob::attach_to(IoCore& io, PoolLane lane, PromiseState* result,
                        const std::stop_token& stop, Site origin) {
  io.check_usable();
  attach(origin, true);
  io_ = &io;
  lane_ = lane;
  (writes() ? io.writes.jobs : io.jobs).push_back(*this);
  if (lane == PoolLane::timers) return;
  Microtask::site = origin;
  begin_wait(result,
             writes() || result == nullptr ? Role::unowned
             : borrows()                   ? Role::job
                                           : Role::active,
             stop);
  join_queues();
}

void PoolJob::on_free_to_start() noexcept {
  if (writes()) {
    LinkFor<IoCore>::unlink();
    io_->writes.jobs.push_front(*this);
  }
  begin(lane_, &io_->lane(lane_, looks_up_a_name()));
  io_->lane(lane_, looks_up_a_name()).submit(*this);
}

void PoolJob::leave_io() noexcept {
  LinkFor<IoCore>::try_unlink();
  io_ = nullptr;
}

void PoolJob::settle_once(const std::exception_ptr& reason) {
  if (std::exchange(settled_, true)) return;
  stop_listening();
  const OnExit end([this] { end_wait(); });
  settle(reason);
}

const std::exception_ptr& PoolJob::error() noexcept {
  if (error_code_ != 0)
    error_ = failure_of(std::exchange(error_code_, 0), [this] { return describe(); });
  return error_;
}

void PoolJob::complete() {
  leave_io();
  const OnExit next([this] { leave_queues(); });
  if ((progress_.load(std::memory_order_relaxed) & cancelled_bit) == 0) {
    settle_once(error());
  } else {
    settle_once(cancellation_ ? cancellation_ : cancellation());
  }
}

void PoolJob::cancel() noexcept {
  if (!attached() || cancellation_) return;
  // How far a job has run depends on real timing, which must not show on the simulated clock.
  const bool replayed = clock_is_simulated();
  if (owner() != nullptr && owner()->ending().is_timeout && !replayed &&
      (progress_.load(std::memory_order_relaxed) & finished_bit) != 0)
    return;
  cancellation_ = cancellation();
  progress_.fetch_or(cancelled_bit, std::memory_order_relaxed);
  interrupt();
  if (!begun()) {
    abandon();
    delete this;
    return;
  }

  const bool withdrawn = io_->has_threads() && lane_ != PoolLane::timers &&
                         io_->lane(lane_, looks_up_a_name()).withdraw(*this);
  if (writes()) {
    set_referenced(false);
    settle_once(cancellation_);
  } else if (!borrows() || (withdrawn && !replayed)) {
    give_up();
    settle_once(cancellation_);
    leave_queues();
  }
  if (!withdrawn) return;
  if (!attached()) leave_io();
  release();
  hand_back();
}

bool PoolJob::wait_until(TimePoint deadline) noexcept {
  if (io_ == nullptr || !io_->has_threads()) return !running();
  for (bool in_time = true;;) {
    // Partner: `finish`.
    const std::uint32_t seen = progress_.fetch_or(awaited_bit, std::memory_order_acquire);
    if (is_over(seen) || !in_time) return is_over(seen);
    in_time = futex_wait(progress_, seen | awaited_bit, deadline);
  }
}

void PoolJob::complete_now() noexcept {
  give_up();
  if (Losses* losses = !cancelled() && error() ? unheard_losses() : nullptr)
    losses->add(text_of(error_));
  try {
    complete();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its promise is abandoned
  }
}

void PoolJob::step_aside() noexcept {
  progress_.fetch_or(cancelled_bit, std::memory_order_relaxed);
  leave_queues();
}

void PoolJob::abandon() noexcept {
  if (!cancellation_) cancellation_ = cancellation();
  leave_io();
  give_up();
  settle_once(cancellation_);
  leave_queues();
  if (!running()) release();
}

void PoolJob::tear_down() noexcept {
  // `Owner` has already cancelled the jobs that borrow. For any other job, cancelling is enough.
  if (!borrows() && !cancellation_) return cancel();
  if (borrows()) wait_until(never);
  abandon();
}

}  // namespace tickloop::detail
