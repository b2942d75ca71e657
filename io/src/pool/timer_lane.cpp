#include "pool/timer_lane.hpp"

#include <sys/timerfd.h>

#include <algorithm>

namespace tickloop::detail {

TimerLane::TimerLane(const PoolOptions& options)
    : arena_(nullptr, PoolLane::timers, 1, options),
      thread_("tickloop-timer", 1, [this] { serve(); }, arena_) {}

void TimerLane::signal_at(Signal& signal, TimePoint deadline) {
  const std::scoped_lock lock(mutex_);
  start();
  if (!signal.entry) signal.entry = deadlines_.emplace(never, &signal);
  move_deadline(signal, deadline);
  wake_by(deadline);
}

void TimerLane::move_deadline(Signal& signal, TimePoint deadline) noexcept {
  auto node = deadlines_.extract(*signal.entry);
  node.key() = deadline;
  signal.entry = deadlines_.insert(std::move(node));
}

void TimerLane::forget(Signal& signal) noexcept {
  const std::scoped_lock lock(mutex_);
  if (signal.entry) deadlines_.erase(*std::exchange(signal.entry, std::nullopt));
}

void TimerLane::hand_back_at(Operation& operation, TimePoint deadline) {
  const std::scoped_lock lock(mutex_);
  start();
  in_flight_.push({deadline, next_order_++, &operation});
  wake_by(deadline);
}

void TimerLane::start() {
  if (started_) return;
  timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!timer_.valid()) throw os_error(errno, "tickloop: timerfd_create");
  thread_.wake(shared_from_this());
  started_ = true;
}

void TimerLane::wake_by(TimePoint deadline) noexcept {
  if (deadline >= wake_time_) return;
  wake_time_ = deadline;
  // A time of zero would disarm the timer.
  const itimerspec setting{.it_value = to_timespec(std::max(deadline.time_since_epoch(), 1ns))};
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void TimerLane::serve() noexcept {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    lock.unlock();
    std::uint64_t expiries = 0;
    uninterrupted([&] { return read(timer_.get(), &expiries, sizeof expiries); });
    lock.lock();
    wake_time_ = never;
    wake_by(expire(std::chrono::steady_clock::now()));
  }
  expire(never);  // Every `Io` has closed by now, so no signal is left.
}

TimePoint TimerLane::expire(TimePoint now) noexcept {
  for (; !in_flight_.empty() && in_flight_.top().deadline <= now; in_flight_.pop())
    in_flight_.top().operation->hand_back();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const auto [deadline, signal] = *deadlines_.begin();
    move_deadline(*signal, never);
    signal->send(deadline, now);
  }
  return std::min(in_flight_.empty() ? never : in_flight_.top().deadline,
                  deadlines_.empty() ? never : deadlines_.begin()->first);
}

void TimerLane::stop() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    if (started_) wake_by(TimePoint());
  }
  thread_.stop();
}

}  // namespace tickloop::detail
