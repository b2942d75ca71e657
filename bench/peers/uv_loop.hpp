// libuv as its users write it: a loop, and a way to post to it.
#pragma once

#include <uv.h>

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace peers {

template <class Handle>
uv_handle_t* as_handle(Handle& handle) {
  return reinterpret_cast<uv_handle_t*>(&handle);
}

class UvLoop {
 public:
  UvLoop() { uv_loop_init(&loop_); }
  UvLoop(const UvLoop&) = delete;
  UvLoop& operator=(const UvLoop&) = delete;
  ~UvLoop() { uv_loop_close(&loop_); }

  uv_loop_t* get() { return &loop_; }
  void run() { uv_run(&loop_, UV_RUN_DEFAULT); }
  void stop() { uv_stop(&loop_); }

  /// Call while the handles still exist.
  void close_handles() {
    const auto close = [](uv_handle_t* handle, void* /*unused*/) {
      if (uv_is_closing(handle) == 0) uv_close(handle, nullptr);
    };
    uv_walk(&loop_, close, nullptr);
    run();
  }

 private:
  uv_loop_t loop_{};
};

/// A loop with a `uv_async_t` and a mutex-guarded vector, which it swaps out to run.
class UvQueue : public UvLoop {
 public:
  UvQueue() {
    async_.data = this;
    uv_async_init(get(), &async_,
                  [](uv_async_t* async) { static_cast<UvQueue*>(async->data)->drain(); });
  }
  UvQueue(const UvQueue&) = delete;
  UvQueue& operator=(const UvQueue&) = delete;
  ~UvQueue() { close_handles(); }

  template <class F>
  void post(F&& task) {
    {
      const std::scoped_lock lock(mutex_);
      incoming_.emplace_back(std::forward<F>(task));
    }
    uv_async_send(&async_);
  }

 private:
  void drain() {
    {
      const std::scoped_lock lock(mutex_);
      running_.swap(incoming_);
    }
    for (const auto& task : running_) task();
    running_.clear();
  }

  uv_async_t async_{};
  std::mutex mutex_;
  std::vector<std::function<void()>> incoming_;
  std::vector<std::function<void()>> running_;
};

}  // namespace peers
