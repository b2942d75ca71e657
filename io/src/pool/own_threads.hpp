// Threads that the pool owns: they sleep until woken. Any thread.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tickloop::detail {

class OwnThreads {
 public:
  OwnThreads(const char* name, std::size_t limit, std::function<void()> work);

  /// Has one thread do the work, and starts one if none is idle and the limit allows. A new
  /// thread shares `owner`, which must keep this alive. Throws only if there is no thread at all.
  void wake(const std::shared_ptr<void>& owner);

  /// Joins the threads. One that is stuck in its work is left to end by itself.
  void stop() noexcept;

 private:
  struct Worker {
    std::thread thread;
    bool working = false;
  };

  void add_thread(const std::shared_ptr<void>& owner);
  void serve(std::size_t index);

  const char* name_;
  std::size_t limit_;
  std::function<void()> work_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::condition_variable rested_;
  std::vector<Worker> workers_;
  std::size_t busy_ = 0;
  std::size_t requests_ = 0;
  bool stopping_ = false;
};

}  // namespace tickloop::detail
