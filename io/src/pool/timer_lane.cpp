#include "pool/timer_lane.hpp"

#include <sys/prctl.h>

#include <algorithm>

namespace tickloop::detail {

TimerLane::TimerLane()
    : arena_([this] { serve(); }, 1, false),
      thread_("tickloop-timer", 1, [this] { arena_.run(nullptr); }) {}

void TimerLane::signal_at(const DeadlineSignal& signal, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  start();
  auto& entry = signals_.try_emplace(&signal, deadlines_.end()).first->second;
  if (entry == deadlines_.end()) entry = deadlines_.emplace(never, &signal);
  move_deadline(entry, deadline);
  wake_by(deadline, lock);
}

void TimerLane::move_deadline(Deadlines::iterator& entry, TimePoint deadline) noexcept {
  auto node = deadlines_.extract(entry);
  node.key() = deadline;
  entry = deadlines_.insert(std::move(node));
}

void TimerLane::forget(const DeadlineSignal& signal) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto known = signals_.extract(&signal);
  if (known && known.mapped() != deadlines_.end()) deadlines_.erase(known.mapped());
}

void TimerLane::hand_back_at(Operation& operation, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  start();
  in_flight_.push({deadline, next_order_++, &operation});
  wake_by(deadline, lock);
}

void TimerLane::start() {
  if (!started_) thread_.wake(shared_from_this());
  started_ = true;
}

void TimerLane::wake_by(TimePoint deadline, std::unique_lock<std::mutex>& lock) noexcept {
  if (deadline >= wake_time_) return;
  wake_time_ = deadline;
  lock.unlock();
  changed_.notify_one();
}

void TimerLane::serve() noexcept {
  // By default the kernel may add 50 us to each wait. The setting is this thread's alone.
  prctl(PR_SET_TIMERSLACK, 1UL);
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wake_time_ = expire(std::chrono::steady_clock::now());
    if (wake_time_ == never) {
      changed_.wait(lock);
    } else {
      changed_.wait_until(lock, TimePoint(wake_time_));
    }
  }
  signals_.clear();
  deadlines_.clear();
  expire(never);
}

TimePoint TimerLane::expire(TimePoint now) noexcept {
  for (; !in_flight_.empty() && in_flight_.top().deadline <= now; in_flight_.pop())
    in_flight_.top().operation->hand_back();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const auto [deadline, signal] = *deadlines_.begin();
    move_deadline(signals_.find(signal)->second, never);
    signal->send(deadline, now);
  }
  return std::min(in_flight_.empty() ? never : in_flight_.top().deadline,
                  deadlines_.empty() ? never : deadlines_.begin()->first);
}

void TimerLane::stop() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.stop();
}

}  // namespace tickloop::detail
