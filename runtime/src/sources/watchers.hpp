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

  void add(Watcher& watcher, std::uint32_t events) {
    epoll.open();
    if (Watcher* idle = of(watcher.descriptor_); idle != nullptr && idle->is_idle())
      idle->on_replaced();
    watcher.serial_ = ++last_serial_;
    // The key has changed, so a task queued for the watcher's earlier descriptor will not find it.
    watcher.queued_ = false;
    watcher.events_ = 0;
    watcher.since_ = core_.clock.stamp();
    const auto index = static_cast<std::size_t>(watcher.descriptor_);
    int error = control(EPOLL_CTL_ADD, watcher, events);
    const Watcher* other = of(watcher.descriptor_);
    if (error == EPERM && other != nullptr && other->always_ready_) error = EEXIST;
    if (error != 0 && error != EPERM) {
      throw os_error(error, "watch descriptor " + std::to_string(watcher.descriptor_) +
                                (error == EEXIST ? ", which has a watch already" : ""));
    }
    try {
      if (index >= by_descriptor_.size()) by_descriptor_.resize(index + 1);
    } catch (const std::bad_alloc&) {
      control(EPOLL_CTL_DEL, watcher, 0);
      throw;
    }
    ++count_;
    // An earlier watcher's descriptor was closed while watched, and the number has been reused.
    if (Watcher* earlier = std::exchange(by_descriptor_[index], &watcher)) {
      --count_;
      earlier->on_replaced();
    }
    watcher.always_ready_ = error == EPERM;
    if (watcher.always_ready_) queue_event(watcher.key(), events);
  }

  /// Stops the watcher if its descriptor has been closed.
  void rearm(Watcher& watcher, std::uint32_t events) noexcept {
    int error = watcher.always_ready_ ? EPERM : control(EPOLL_CTL_MOD, watcher, events);
    // The descriptor was closed, and its number has been reused.
    if (error == ENOENT) error = control(EPOLL_CTL_ADD, watcher, events);
    watcher.always_ready_ = error == EPERM;
    if (watcher.always_ready_ && !watcher.queued_) queue_event(watcher.key(), events);
    if (error != 0 && !watcher.always_ready_) watcher.stop_watching();
  }

  void remove(Watcher& watcher) noexcept {
    if (find(watcher.key()) != &watcher) return;
    by_descriptor_[static_cast<std::size_t>(watcher.descriptor_)] = nullptr;
    --count_;
    if (!watcher.edge_triggered_) control(EPOLL_CTL_DEL, watcher, 0);
  }

  /// Null if the descriptor has no watcher.
  Watcher* of(int descriptor) const noexcept {
    const auto index = static_cast<std::size_t>(descriptor);
    return index < by_descriptor_.size() ? by_descriptor_[index] : nullptr;
  }
  bool any() const noexcept { return count_ != 0; }

  // Each of these queues an I/O task for every descriptor that is ready.

  /// Returns whether a task was queued.
  bool poll() { return any() && queue_events(false); }
  /// Does nothing if no code has run since the last poll.
  void poll_if_code_ran() {
    if (any() && polled_at_progress_ != core_.dispatcher.progress()) queue_events(false);
  }
  /// Does nothing if the last poll was very recent, since a poll costs as much as many tasks. Also
  /// does nothing while the last poll's events are still queued, unless there is an observer, which
  /// needs the poll to tell how long a descriptor has been ready.
  void poll_if_due(TimePoint now) {
    if (now - polled_at_ >= poll_interval_ && (!events_wait() || core_.agenda.observer != nullptr))
      poll_if_code_ran();
  }
  /// As `poll_if_due`, but also polls if the code since the last call could have made a descriptor
  /// ready. That takes a system call, which is no quicker than a poll that finds nothing.
  void poll_unless_turn_was_quick(TimePoint now) {
    const bool quick = now - std::exchange(looked_at_, now) < quickest_poll_ * 3 / 4;
    if (quick && now - polled_at_ < poll_interval_) return;
    poll_if_code_ran();
    if (polled_at_ >= now) quickest_poll_ = std::min(quickest_poll_, polled_at_ - now);
  }
  /// Finds every descriptor that was ready a moment ago, even if that takes several polls.
  void poll_all_if_due() {
    if (core_.clock.now() - polled_at_ >= poll_interval_) poll_if_code_ran();
    for (std::size_t left = count_ / Epoll::most_events; left != 0 && last_poll_was_full_; --left)
      queue_events(false);
  }
  /// Blocks until `epoll` is readable.
  void block() { queue_events(true); }
  /// With an observer, polls first: a blocking wait cannot tell what was ready before it began.
  bool poll_before_blocking() {
    return core_.agenda.observer != nullptr && core_.clock.now() - polled_at_ > 1ms && poll();
  }

  /// Called after the application's code has run, which may have made descriptors ready.
  void forget_last_poll() noexcept {
    --polled_at_progress_;
    looked_at_ = {};
    last_event_ = 0;
    polled_stamp_ = core_.clock.stamp();
  }

  // Replies to many ready sockets cost less in a burst, since their peers are woken less often.

  /// Keeps `reply` to be run later and returns true, if it can join a burst.
  bool hold_reply(Microtask& reply) noexcept {
    if ((!events_wait() && replies_.empty()) || core_.clock.simulated()) return false;
    replies_.push_back(reply);
    return true;
  }
  bool holds_replies() const noexcept { return !replies_.empty(); }
  /// Called after each callback. The hold time counts from the last poll or burst, so the reply of
  /// a slow callback is sent at once.
  void send_replies_if_due(TimePoint now) noexcept {
    if (!events_wait() || now - burst_began_at_ >= longest_hold) send_replies();
  }
  void send_replies() noexcept {
    if (replies_.empty()) return;
    while (!replies_.empty()) replies_.pop_front().run();
    burst_began_at_ = core_.clock.now();
  }

  Epoll epoll;

 private:
  static constexpr Duration longest_hold = 50us;

  bool events_wait() const noexcept { return last_event_ != 0; }

  bool queue_events(bool block) {
    const Stamp before_wait = block ? core_.clock.stamp() : no_stamp;
    if (undelivered_.empty()) upcoming_ = undelivered_ = epoll.take_events(block);
    last_poll_was_full_ = undelivered_.size() == Epoll::most_events;
    // Assume that an event has been ready since the last poll, less the time that the loop slept.
    Stamp ready_since = std::exchange(polled_stamp_, core_.clock.stamp());
    if (ready_since != no_stamp && before_wait != no_stamp)
      ready_since += polled_stamp_ - before_wait;
    const TaskQueue& tasks = core_.queues.local(Source::io);
    const std::size_t before = tasks.size();
    for (; !undelivered_.empty(); undelivered_ = undelivered_.subspan(1)) {
      const std::uint64_t key = undelivered_.front().data.u64;
      if (queue_event(key, undelivered_.front().events, ready_since)) last_event_ = key;
    }
    polled_at_ = looked_at_ = core_.clock.now();
    if (replies_.empty()) burst_began_at_ = polled_at_;
    polled_at_progress_ = core_.dispatcher.progress();
    return tasks.size() != before;
  }

  /// Returns whether a task was added.
  bool queue_event(std::uint64_t key, std::uint32_t events, Stamp ready_since = no_stamp) {
    Watcher* watcher = find(key);
    if (watcher == nullptr) return false;
    const auto task = [this, key] {
      if (key == last_event_) last_event_ = 0;
      if (upcoming_.size() > 2) read_ahead(key);
      Watcher* still = find(key);
      if (still == nullptr) return;
      still->queued_ = false;
      still->on_events(std::exchange(still->events_, 0));
    };
    if (ready_since != no_stamp) ready_since = std::max(ready_since, watcher->since_);
    watcher->events_ |= events;
    if (watcher->queued_) return false;
    core_.queues.add(Source::io, TaskInit(task), watcher->site(), Admission::ignore_close,
                     ready_since);
    return watcher->queued_ = true;
  }

  // A system call leaves the processor's predictors cold, so callbacks run faster if several
  // sockets are read first. The bytes are limited, so that they stay cached until the callbacks
  // run.
  void read_ahead(std::uint64_t next_key) noexcept {
    constexpr int most_sockets = 24;
    constexpr std::size_t most_bytes = 16'384;
    if (const std::uint64_t first = upcoming_.front().data.u64;
        first != next_key && find(first) != nullptr)
      return;
    std::size_t bytes = 0;
    for (int count = 0; count < most_sockets && bytes < most_bytes && !upcoming_.empty(); ++count) {
      Watcher* watcher = find(upcoming_.front().data.u64);
      upcoming_ = upcoming_.subspan(1);
      if (watcher == nullptr || (watcher->events_ & ~EPOLLOUT) != EPOLLIN) continue;
      if (const std::optional<std::size_t> got = watcher->on_input_ahead()) {
        watcher->events_ &= ~EPOLLIN;
        bytes += *got;
      }
    }
  }

  Watcher* find(std::uint64_t key) const noexcept {
    Watcher* watcher = of(static_cast<int>(key & 0xFFFF'FFFF));
    return watcher != nullptr && watcher->key() == key ? watcher : nullptr;
  }

  int control(int operation, const Watcher& watcher, std::uint32_t events) noexcept {
    // Use one-shot mode: a descriptor that was closed while a duplicate is open stays in the set,
    // cannot be removed, and must not keep waking the loop.
    if (!watcher.edge_triggered_) events |= EPOLLONESHOT;
    return epoll.control(operation, watcher.descriptor_, events, watcher.key());
  }

  Core& core_;
  /// Zero on the simulated clock, which stands still while tasks run.
  const Duration poll_interval_ = std::chrono::microseconds(core_.clock.simulated() ? 0 : 50);
  TimePoint polled_at_;
  Stamp polled_stamp_ = no_stamp;
  TimePoint looked_at_;
  /// The first polls are slow, so the initial value is a warm poll's time on an ordinary machine.
  Duration quickest_poll_ = 200ns;
  std::uint64_t polled_at_progress_ = 0;
  /// Events not yet queued, because memory ran out. epoll would not report them again.
  std::span<epoll_event> undelivered_;
  /// The events of the last poll that `read_ahead` has not reached.
  std::span<epoll_event> upcoming_;
  std::vector<Watcher*> by_descriptor_;
  std::size_t count_ = 0;
  /// The key of the last event that a poll has queued, until its task runs.
  std::uint64_t last_event_ = 0;
  List<Microtask> replies_;
  TimePoint burst_began_at_;
  std::uint32_t last_serial_ = 0;
  bool last_poll_was_full_ = false;
};

}  // namespace tickloop::detail
