// Turns the readiness of watched descriptors into I/O tasks. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/core.hpp"
#include "polling/epoll.hpp"
#include "sources/watcher.hpp"

namespace tickloop::detail {

class Watchers {
 public:
  explicit Watchers(Core& core) noexcept : epoll(core.mailbox->parker), core_(core) {}

  void add(Watcher& watcher, std::uint32_t events);
  void rearm(Watcher& watcher, std::uint32_t events) noexcept;
  void remove(Watcher& watcher) noexcept;
  [[nodiscard]] bool any() const noexcept { return count_ != 0; }

  // Each of these queues an I/O task for every descriptor that is ready.

  /// Says whether there was one.
  bool poll() { return any() && queue_events(false); }
  /// Does nothing if no code has run since the last poll.
  void poll_unless_fresh() {
    if (any() && polled_at_progress_ != core_.dispatcher.progress()) queue_events(false);
  }
  /// Does nothing if the last poll was a moment ago. A poll costs as much as many tasks.
  void poll_now_and_then(TimePoint now) {
    if (any() && now - polled_at_ >= poll_interval_) poll_unless_fresh();
  }
  /// Blocks until `epoll` is readable.
  void block() { queue_events(true); }

  /// The host's code has run, and may have made descriptors ready.
  void forget_last_poll() noexcept { --polled_at_progress_; }

  Epoll epoll;

 private:
  bool queue_events(bool block);
  void queue_event(std::uint64_t key, std::uint32_t events);
  [[nodiscard]] Watcher* find(std::uint64_t key) const noexcept;
  int control(int operation, const Watcher& watcher, std::uint32_t events) noexcept;

  Core& core_;
  /// A simulated clock stands still while tasks run.
  const Duration poll_interval_ = std::chrono::microseconds(core_.clock.simulated() ? 0 : 50);
  TimePoint polled_at_;
  std::uint64_t polled_at_progress_ = 0;
  /// Not empty only after running out of memory. epoll would not tell of these again.
  std::span<epoll_event> undelivered_;
  std::vector<Watcher*> by_descriptor_;
  std::size_t count_ = 0;
  std::uint32_t last_serial_ = 0;
};

}  // namespace tickloop::detail
