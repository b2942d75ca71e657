// What the runtime knows of the pool's threads. Any thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>

namespace tickloop::detail {

class HostOwner;

/// The state of an `offload` or `blocking` job, for the library calls that the job makes.
class JobContext {
 public:
  /// Ends the job's blocking calls into the library, now and later.
  void interrupt() noexcept {
    const std::scoped_lock lock(mutex_);
    interrupted_.store(true, std::memory_order_relaxed);
    source_.request_stop();
  }
  bool is_interrupted() const noexcept { return interrupted_.load(std::memory_order_relaxed); }
  /// Few jobs ever block in the library, so the token is created on demand.
  std::stop_token interruption() {
    const std::scoped_lock lock(mutex_);
    if (!source_.stop_possible()) source_ = std::stop_source();
    if (is_interrupted()) source_.request_stop();
    return source_.get_token();
  }

  /// The simulated host that started the job, or null.
  std::shared_ptr<HostOwner> host;

 private:
  std::mutex mutex_;
  std::stop_source source_{std::nostopstate};
  std::atomic<bool> interrupted_{false};
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local JobContext* running_job;

/// While this lives, the calling thread counts as a pool thread, whose posts never wait for room.
class PoolThread {
 public:
  PoolThread() noexcept;
  PoolThread(const PoolThread&) = delete;
  PoolThread& operator=(const PoolThread&) = delete;
  ~PoolThread();

 private:
  bool was_;
};

/// False on a loop's or the pool's thread, where waiting for room could deadlock.
bool thread_may_wait() noexcept;

}  // namespace tickloop::detail
