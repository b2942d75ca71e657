// The receiving end of a stress run: does each task's work, times it, and checks that none was
// doubled or overtaken. One thread.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <tickloop/loop.hpp>
#include <vector>

#include "lab/results/results.hpp"

namespace lab {

struct Message {
  tl::TimePoint planned;
  tl::TimePoint sent;
  /// Counts the accepted messages of the stream.
  std::uint64_t sequence : 48;
  std::uint64_t stream : 16;
  std::unique_ptr<std::string> payload;
};

/// Keeps the CPU busy.
void spin_for(tl::Duration length);

class Tally {
 public:
  /// Counts a slice of `length` into `run`, and its latencies into `windows` of equal length.
  /// `simulated` is the loop whose clock to use, or null for the steady clock.
  Tally(StressRun& run, tl::Duration length, std::size_t windows, std::size_t streams,
        tl::Loop* simulated);

  [[nodiscard]] const std::vector<tl::Histogram>& windows() const { return windows_; }

  [[nodiscard]] tl::TimePoint now() const {
    return simulated_ != nullptr ? simulated_->now() : std::chrono::steady_clock::now();
  }
  [[nodiscard]] tl::TimePoint start() const { return start_; }
  [[nodiscard]] tl::TimePoint end() const { return end_; }
  /// A task that comes later than this is only counted, as still queued.
  [[nodiscard]] tl::TimePoint cutoff() const { return cutoff_; }
  [[nodiscard]] tl::TimePoint last_completion() const { return last_completion_; }

  /// For a stream that promises order.
  void receive(const Message& message);
  /// For one that does not. `work_done` says that the pool has done the work.
  void receive_unordered(const Message& message, bool work_done);

 private:
  struct Stream {
    std::uint64_t next = 0;
    /// Which of the messages from `next` on have come.
    std::deque<bool> ahead;
  };

  void complete(const Message& message, tl::Duration work);
  void spend(tl::Duration length) const;

  StressRun& run_;
  tl::Loop* simulated_;
  std::vector<Stream> streams_;
  std::vector<tl::Histogram> windows_;
  double windows_per_ns_;
  tl::TimePoint start_;
  tl::TimePoint end_;
  tl::TimePoint cutoff_;
  tl::TimePoint next_stall_;
  tl::TimePoint last_completion_;
};

}  // namespace lab
