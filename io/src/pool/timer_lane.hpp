// The thread that waits for deadlines: each loop's earliest timer, and the arrivals of simulated
// packets. Any thread.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <queue>
#include <vector>

#include "base/descriptor.hpp"
#include "pool/lane_arena.hpp"
#include "pool/own_threads.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

class TimerLane : public std::enable_shared_from_this<TimerLane> {
 public:
  struct Signal : DeadlineSignal {
    /// Its entry in `deadlines_`, from its first use until `forget`. The lane's mutex guards this.
    std::optional<std::multimap<TimePoint, Signal*>::iterator> entry;
  };

  explicit TimerLane(const PoolOptions& options);

  /// Sends `signal` at `deadline`, in place of its earlier deadline.
  void signal_at(Signal& signal, TimePoint deadline);
  /// After this call the lane no longer uses `signal`.
  void forget(Signal& signal) noexcept;

  /// Hands `operation` back at `deadline`. Those with equal deadlines keep their order.
  void hand_back_at(Operation& operation, TimePoint deadline);

  void stop() noexcept;

 private:
  struct InFlight {
    TimePoint deadline;
    std::uint64_t order;
    Operation* operation;

    bool operator<(const InFlight& other) const noexcept {
      return deadline != other.deadline ? deadline > other.deadline : order > other.order;
    }
  };

  void start();
  void wake_by(TimePoint deadline) noexcept;
  void serve() noexcept;
  TimePoint expire(TimePoint now) noexcept;
  void move_deadline(Signal& signal, TimePoint deadline) noexcept;

  LaneArena arena_;
  OwnThreads thread_;
  std::mutex mutex_;
  /// A timerfd, which can be set anew without waking the thread that waits on it.
  Descriptor timer_;
  /// Each signal has one entry, whose deadline is `never` while the signal is not set.
  std::multimap<TimePoint, Signal*> deadlines_;
  std::priority_queue<InFlight> in_flight_;
  std::uint64_t next_order_ = 0;
  TimePoint wake_time_ = never;
  bool started_ = false;
  bool stopping_ = false;
};

}  // namespace tickloop::detail
