// The receiving end of a stress run: does each task's work, times it, and checks that none was
// doubled or overtaken. One thread.
#pragma once

#include <cstdint>
#include <deque>
#include <tickloop/loop.hpp>
#include <vector>

#include "lab/results/results.hpp"

namespace tickloop::lab {

struct Message {
  tl::TimePoint planned;
  tl::TimePoint sent;
  /// Counts the accepted messages of the stream, and wraps.
  std::uint32_t sequence;
  std::uint32_t stream;
};

/// The latencies of the tasks that were planned for one window.
struct WindowTally {
  tl::Histogram latency_ns;
  /// From the real send time.
  tl::Histogram raw_ns;
};

/// Keeps the CPU busy.
void spin_for(tl::Duration length);

class Tally {
 public:
  /// Counts a slice of `length` into `run`, and its latencies into `windows` of equal length.
  /// `simulated` is the loop whose clock to use, or null for the steady clock.
  Tally(StressRun& run, tl::Duration length, std::size_t windows, std::size_t streams,
        tl::Loop* simulated);

  [[nodiscard]] const std::vector<WindowTally>& windows() const { return windows_; }

  [[nodiscard]] tl::TimePoint now() const {
    return simulated_ != nullptr ? simulated_->now() : std::chrono::steady_clock::now();
  }
  [[nodiscard]] tl::TimePoint start() const { return start_; }
  [[nodiscard]] tl::TimePoint end() const { return end_; }
  /// A task that comes later than this is only counted, as still queued.
  [[nodiscard]] tl::TimePoint cutoff() const { return cutoff_; }
  [[nodiscard]] tl::TimePoint last_completion() const { return last_completion_; }
  /// The time that went to handlers and to planted work.
  [[nodiscard]] tl::Duration working_time() const { return working_time_; }

  /// For a stream that promises order.
  void receive(const Message& message);
  /// The same, for a task whose latency lasts until `handle` has returned.
  template <class F>
  void receive(const Message& message, F handle) {
    check_order(message);
    const tl::TimePoint begun = now();
    const bool in_time = is_in_time(begun);
    if (in_time) handle();
    const tl::TimePoint time = now();
    working_time_ += time - begun;
    complete(message, time, in_time, tl::Duration(run_.options.work_ns));
  }
  /// For one that does not. `work_done` says that the pool has done the work.
  void receive_unordered(const Message& message, bool work_done);
  void count_corrupt() { ++run_.misordered; }

 private:
  struct Stream {
    std::uint32_t next = 0;
    /// Which of the messages from `next` on have come.
    std::deque<bool> ahead;
  };

  void check_order(const Message& message);
  [[nodiscard]] bool is_in_time(tl::TimePoint time) const;
  void complete(const Message& message, tl::TimePoint time, bool in_time, tl::Duration work);
  void spend(tl::Duration length) const;

  StressRun& run_;
  tl::Loop* simulated_;
  std::vector<Stream> streams_;
  std::vector<WindowTally> windows_;
  double windows_per_ns_;
  tl::TimePoint start_;
  tl::TimePoint end_;
  tl::TimePoint cutoff_;
  tl::TimePoint next_stall_;
  tl::TimePoint last_completion_;
  tl::Duration working_time_{};
};

}  // namespace tickloop::lab
