#include "pool/own_threads.hpp"

#include "base/process.hpp"
#include "base/spinning.hpp"
#include "base/start_thread.hpp"

namespace tickloop::detail {

OwnThreads::OwnThreads(const char* name, std::size_t limit, std::function<void()> work)
    : name_(name), limit_(limit), work_(std::move(work)) {}

void OwnThreads::wake(const std::shared_ptr<void>& owner) {
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    if (busy_ + requests_ >= workers_.size() && workers_.size() < limit_) {
      try {
        add_thread(owner);
      } catch (const std::exception&) {
        if (workers_.empty()) throw;  // Otherwise the request waits for a thread that there is.
      }
    }
    ++requests_;
  }
  woken_.notify_one();
  woke_a_thread = true;
}

void OwnThreads::add_thread(const std::shared_ptr<void>& owner) {
  workers_.reserve(limit_);
  workers_.push_back(
      {start_thread(name_, [this, owner, index = workers_.size()] { serve(index); })});
}

void OwnThreads::serve(std::size_t index) {
  std::unique_lock lock(mutex_);
  while (true) {
    woken_.wait(lock, [this] { return requests_ > 0 || stopping_; });
    if (requests_ == 0) return;
    --requests_;
    ++busy_;
    workers_[index].working = true;
    lock.unlock();
    work_();
    lock.lock();
    workers_[index].working = false;
    --busy_;
    if (stopping_) rested_.notify_all();
  }
}

void OwnThreads::stop() noexcept {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  woken_.notify_all();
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
