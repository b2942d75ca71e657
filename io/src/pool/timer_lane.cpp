#include "pool/timer_lane.hpp"

#include <sys/prctl.h>

#include <algorithm>

namespace tickloop::detail {

TimerLane::TimerLane()
    : arena_([this] { serve(); }, 1, false),
      thread_("tickloop-timer", 1, [this] { arena_.run(nullptr); }) {}

void TimerLane::ring_at(const Bell& bell, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  start();
  auto& ring = bells_.try_emplace(&bell, rings_.end()).first->second;
  if (ring == rings_.end()) ring = rings_.emplace(never, &bell);
  move_ring(ring, deadline);
  wake_by(deadline, lock);
}

void TimerLane::move_ring(Rings::iterator& ring, TimePoint deadline) noexcept {
  auto node = rings_.extract(ring);
  node.key() = deadline;
  ring = rings_.insert(std::move(node));
}

void TimerLane::forget(const Bell& bell) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto known = bells_.extract(&bell);
  if (known && known.mapped() != rings_.end()) rings_.erase(known.mapped());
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
  bells_.clear();
  rings_.clear();
  expire(never);
}

TimePoint TimerLane::expire(TimePoint now) noexcept {
  for (; !in_flight_.empty() && in_flight_.top().deadline <= now; in_flight_.pop())
    in_flight_.top().operation->hand_back();
  while (!rings_.empty() && rings_.begin()->first <= now) {
    const auto [deadline, bell] = *rings_.begin();
    move_ring(bells_.find(bell)->second, never);
    bell->ring(deadline, now);
  }
  return std::min(in_flight_.empty() ? never : in_flight_.top().deadline,
                  rings_.empty() ? never : rings_.begin()->first);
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
