// A subject's queue for the length of one slice. It gives every subject the same capacity, and ends
// the slice even if the queue loses tasks or hangs.
//
// When the producers have finished, the last of them pushes a marker, and another whenever the
// queue stands still. The consumer stops at a marker once it has had every task that was accepted.
#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <tickloop/lab.hpp>
#include <vector>

#include "lab/session.hpp"
#include "lab/stress/tally.hpp"

namespace tickloop::lab {

/// The index in `task_sizes` of the smallest task that has `bytes`, which is at most the largest.
std::size_t task_size_index(std::int64_t bytes);

/// Returns what `call` returns. If it throws, ends the process and blames `what` of `name`.
template <class F>
auto or_abandon(const std::string& name, const char* what, F call) {
  try {
    return call();
  } catch (...) {
    abandon_for_exception(name + ": " + what);
  }
}

class Conduit {
 public:
  /// `workload` may be null.
  Conduit(const StressOptions& options, const detail::AnyQueue& queue, const Workload* workload,
          Tally& tally);

  // For the thread of the producer that has `stream`.

  /// Returns false if the stream's share of the capacity is used up, or the queue rejects the task.
  bool send(std::size_t stream, TimePoint planned, TimePoint now, std::uint64_t number);
  /// The last producer to call this waits until the consumer has stopped.
  void finish();

  // For the consumer's thread.

  /// Runs the queue until the slice is over.
  void consume();
  void deliver(const std::byte* task);

 private:
  struct Stream {
    /// The producer looks at `received` only when its share seems used up, so the limit costs
    /// almost nothing.
    alignas(128) std::uint32_t known_received = 0;
    std::uint64_t accepted = 0;
    std::vector<std::byte> task;
    alignas(128) std::atomic<std::uint32_t> received{0};
  };

  bool push(std::vector<std::byte>& task, const detail::Stamp& stamp);
  [[nodiscard]] std::uint64_t received() const;
  void take_marker(std::uint32_t number);
  void watch(const std::stop_token& stop) const;

  static constexpr std::uint64_t marker_stream = 0xFFFF;
  static constexpr std::int64_t between_markers = -1;
  static constexpr std::int64_t stopped = -2;

  const StressOptions& options_;
  const detail::AnyQueue& queue_;
  const Workload* workload_;
  const TimePoint start_;
  const std::uint32_t share_;
  std::vector<Stream> streams_;
  std::atomic<std::size_t> producing_;
  /// The number of the marker that is being pushed, or one of the two constants. The consumer does
  /// not stop while a later marker is being pushed, since a full queue could block that for ever.
  std::atomic<std::int64_t> closing_{between_markers};
  /// Earlier markers are left from another slice.
  const std::uint32_t first_marker_;
  std::atomic<std::int64_t> last_marker_taken_{-1};

  // The consumer's.
  alignas(128) Tally& tally_;
  std::uint64_t delivered_ = 0;
  /// For telling that tasks are lost: the markers since the last task, and when the first came.
  int bare_markers_ = 0;
  TimePoint first_bare_marker_;
  /// The markers before this one are run too, so that they do not delay the next slice.
  std::optional<std::uint32_t> final_marker_;
  bool has_stopped_ = false;
};

}  // namespace tickloop::lab
