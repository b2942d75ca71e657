// The pending calls of `Stream::closed`. Loop thread only.
#pragma once

#include "port/port.hpp"

namespace tickloop::detail {

/// Each wait keeps the loop alive by itself, so that the stream's idle timeout does not count it.
class EndWaits final : WaitSource {
 public:
  explicit EndWaits(std::string what) noexcept : what_(std::move(what)) {}

  Promise<void> add(const std::stop_token& stop, Site site) {
    Promise<void> promise = new_promise<void>();
    if (Wait* wait = waits_.add(Access::state(promise), stop, site)) wait->keep_loop_alive();
    return promise;
  }
  bool empty() const noexcept { return waits_.empty(); }
  void fulfil_all() noexcept {
    while (Wait* wait = waits_.next()) wait->give<void>();
  }

 private:
  struct Wait final : QueuedWait {
    using QueuedWait::keep_loop_alive;
    using QueuedWait::QueuedWait;
  };

  std::string describe_wait() const override { return what_; }

  std::string what_;
  WaitQueue<Wait> waits_{*this, AnyWaitQueue::Kind::plain};
};

}  // namespace tickloop::detail
