// Which threads may wait for room in an inbox. Any thread.
#pragma once

namespace tickloop::detail {

/// While it lives, the calling thread is one of the pool's, whose posts never wait for room.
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
