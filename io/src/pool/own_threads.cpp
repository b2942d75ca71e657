#include "pool/own_threads.hpp"

#include <utility>

#include "base/process.hpp"
#include "base/start_thread.hpp"
#include "pool/lane_arena.hpp"

namespace tickloop::detail {

OwnThreads::OwnThreads(const char* name, std::size_t limit, std::function<void()> work,
                       LaneArena& home)
    : name_(name), limit_(limit), work_(std::move(work)), home_(home) {}

void OwnThreads::wake(const std::shared_ptr<void>& keep_alive) {
  std::unique_lock lock(mutex_);
  if (stopping_) return;
  if (busy_ + requests_ >= workers_.size() && workers_.size() < limit_) {
    try {
      add_thread(keep_alive);
    } catch (const std::exception&) {
      if (workers_.empty()) throw;  // Otherwise the request waits for an existing thread.
    }
  }
  ++requests_;
  if (idle_.empty()) return;
  Worker& worker = *idle_.back();
  idle_.pop_back();
  lock.unlock();
  wake_worker(worker);
}

void OwnThreads::wake_worker(Worker& worker) noexcept {
  worker.asleep.store(0, std::memory_order_relaxed);
  futex_wake(worker.asleep, 1);
}

void OwnThreads::add_thread(const std::shared_ptr<void>& keep_alive) {
  idle_.reserve(limit_);
  Worker& worker = workers_.emplace_back();
  try {
    worker.thread =
        start_thread(name_, [this, keep_alive, &worker] { home_.live_in([&] { serve(worker); }); });
  } catch (...) {
    workers_.pop_back();
    throw;
  }
}

void OwnThreads::serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    while (requests_ == 0 && !stopping_) {
      worker.asleep.store(1, std::memory_order_relaxed);
      idle_.push_back(&worker);
      lock.unlock();
      while (worker.asleep.load(std::memory_order_relaxed) == 1)
        futex_wait(worker.asleep, 1, never);
      lock.lock();
    }
    if (requests_ == 0) return;
    --requests_;
    ++busy_;
    worker.working = true;
    lock.unlock();
    work_();
    lock.lock();
    worker.working = false;
    --busy_;
    if (stopping_) rested_.notify_all();
  }
}

void OwnThreads::stop() noexcept {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  for (Worker* worker : std::exchange(idle_, {})) wake_worker(*worker);
  rested_.wait_for(lock, 100ms, [this] { return busy_ + requests_ == 0; });
  for (Worker& worker : workers_) {
    if (worker.working || requests_ != 0) worker.thread.detach();
  }
  lock.unlock();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) {
      worker.thread.join();
    } else {
      pin_module();
    }
  }
}

}  // namespace tickloop::detail
