// Reports which callback was late, which code delayed it, and why.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tickloop/awaits.hpp"
#include "tickloop/callbacks.hpp"
#include "tickloop/detail/base/access.hpp"
#include "tickloop/histogram.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

class Loop;

/// See `tickloop/stacks.hpp`.
using detail::StackSampler;

enum class Cause : std::uint8_t {
  unknown,  ///< No one thing explains half of the delay.
  long_callback,
  blocking_call,
  microtask_chain,
  tick_chain,
  task_flood,
  higher_priority,
  full_pool_lane,
  host_not_stepping,
  os_not_running,
  descriptor_shortage,  ///< An `accept` waits until the process has a free descriptor.
  page_faults,          ///< A callback touched memory that was new, swapped out, or still on disk.
};

/// Returns the enumerator's name.
std::string_view to_string(Cause cause);

/// Identifies a callback by the source location that scheduled it.
struct Place {
  Site site;
  Source source = Source::script;
  /// From `tickloop::label`.
  std::string label;
  /// Set if it is a job of the pool, or the result of one.
  std::optional<PoolLane> lane{};
};

/// One call on a sampled stack. A function that was inlined has a frame of its own.
struct StackFrame {
  /// Empty if the module has no symbol for it.
  std::string function;
  /// These two are empty and 0 without debug information.
  std::string file;
  std::uint32_t line = 0;
  /// The executable or shared library, and the address in it as `addr2line` takes it.
  std::string module;
  std::uint64_t offset = 0;
  /// False for the code of tickloop, and of the system's libraries and headers.
  bool is_users = false;
};

struct Report {
  /// The callback that was late. A report without a victim describes a stall: a task that held the
  /// loop too long.
  std::optional<Place> victim;
  /// The callback that caused the delay. Absent when the cause is unknown, the OS, or the program's
  /// own work in its oneTBB arena.
  std::optional<Place> culprit;
  Cause cause = Cause::unknown;
  /// How late the victim was, or how long the stall.
  Duration delay{};
  /// How much of that went to the culprit, and in how many callbacks.
  Duration blamed{};
  std::uint64_t count = 0;
  /// True if the delay had not ended when the report was made.
  bool ongoing = false;
  /// How many reports the rate limit suppressed since the previous report.
  std::uint64_t suppressed = 0;
  /// Counts the monitor's reports, from 1.
  std::uint64_t number = 0;
  /// When the report was made, measured like `Snapshot::elapsed`.
  Duration at{};
  /// True if the victim is a job that started late, rather than a job's result that the loop
  /// delivered late.
  bool waited_for_a_thread = false;
  /// If the culprit resumed a coroutine: that coroutine and up to 7 that await it, outermost first.
  std::vector<AwaitStep> chain{};
  /// With `MonitorOptions::stacks`: where most of the time went. The user's frames come first,
  /// innermost first, and then the frames that the innermost user frame had called, outermost
  /// first.
  std::vector<StackFrame> stack{};
  /// The share of the sampled time that the first frame's function took, from 0 to 1.
  double stack_share = 0;
};

/// Returns one line: "timer set at net.cpp:40 ran 83 ms late: 79 ms went to ...". A stack follows
/// on lines of its own.
std::string to_string(const Report& report);

struct SourceStats {
  /// From the due or ready time to the start. For a descriptor it counts from the last poll that
  /// did not find it ready, and so is an upper bound.
  Histogram lag;
  /// Of the callback and its checkpoint, in which coroutines resume.
  Histogram run_time;
  /// Sampled every few milliseconds while the loop works. For timers it counts all that are set.
  Histogram depth_samples;
  std::size_t depth = 0;
  /// How long the oldest item has been ready. Work that is starved shows only here.
  Duration oldest{};
};

struct LaneStats {
  /// Before a thread took the job, or it was cancelled; for the timer lane, how late it woke.
  Histogram waiting;
  Histogram service;
  /// How long the oldest job without a thread had waited when the loop last checked. The loop
  /// checks once per threshold unless it is stalled. Only a wait longer than the threshold is
  /// shown.
  Duration oldest{};
};

/// The time that the callbacks of one `Place` have taken, with the short microtasks that followed
/// them.
struct SiteStats {
  Place place;
  Duration time{};
  std::uint64_t calls = 0;
};

/// Statistics since the monitor was created.
struct Snapshot {
  Duration elapsed{};
  /// The share of that time in which the loop ran callbacks, from 0 to 1.
  double utilisation = 0;
  std::array<SourceStats, source_count> sources;
  std::array<LaneStats, pool_lane_count> lanes;
  /// Of the checkpoints that ran anything.
  Histogram checkpoint_time;
  Histogram checkpoint_jobs;
  FrameCounts frames;
  /// The latest 64.
  std::vector<Report> reports;
  /// How many reports the rate limit has suppressed.
  std::uint64_t reports_held_back = 0;
  /// The 8 with the longest delays, longest first.
  std::vector<Report> worst_reports;
  /// Up to 4,096, those that took most time first. The last few milliseconds may be missing.
  std::vector<SiteStats> sites;
  /// The 20 oldest of `Loop::await_tree`, oldest first, and the total number of its paths.
  std::vector<AwaitChain> oldest_chains;
  std::size_t chain_count = 0;

  /// Returns the statistics of the interval since an earlier snapshot of the same monitor. Depths
  /// and ages are those of this snapshot. Throws `std::invalid_argument` if `earlier` is not
  /// earlier.
  [[nodiscard]] Snapshot since(const Snapshot& earlier) const;

  const SourceStats& operator[](Source source) const {
    return sources.at(static_cast<std::size_t>(source));
  }
  const LaneStats& operator[](PoolLane lane) const {
    return lanes.at(static_cast<std::size_t>(lane));
  }
};

/// Returns the JSON that `tickloop-lab report` reads.
std::string to_json(const Snapshot& snapshot);
/// Returns Prometheus's text format. Its counters need a whole snapshot, not one from `since`.
std::string to_prometheus(const Snapshot& snapshot);

struct LabelledSnapshot {
  /// Such as `{{"loop", "0"}}`.
  std::map<std::string, std::string> labels;
  Snapshot snapshot;
};

/// Returns one page for several loops. Throws `std::invalid_argument` if two have the same labels,
/// or a label's name is not valid or is one that the page uses itself.
std::string to_prometheus(const std::vector<LabelledSnapshot>& loops);

struct MonitorOptions {
  /// A longer stall, or a callback later than this, is reported.
  Duration threshold = std::chrono::milliseconds(50);
  /// By default a line goes to stderr. Called on the loop's thread between two steps, or on the
  /// watchdog's during a stall, but never on both at once. After a burst of 10, there is at most
  /// one report a second, apart from any that is worse than the last 10.
  std::function<void(const Report&)> on_report{};
  /// The flight recorder keeps this many events, of 64 bytes each. 0 turns it off.
  std::size_t trace_events = 16'384;
  /// If set, the trace is written here after each report, replacing the previous trace.
  std::filesystem::path trace_on_stall{};
  /// If set, the watchdog replaces this file with a snapshot in JSON each second, and at the end.
  /// `tickloop-lab top` shows it.
  std::filesystem::path publish{};
  /// With `stack_sampler()`, a report names the line that was running or blocked.
  std::shared_ptr<StackSampler> stacks{};
};

/// Create and destroy a monitor on the loop's thread; a loop has at most one. It never changes the
/// order of callbacks. The other calls are safe on any thread, even during a stall and after the
/// loop has been destroyed.
class Monitor {
 public:
  /// Starts monitoring `loop`. Throws `std::logic_error` if the loop already has a monitor.
  explicit Monitor(Loop& loop, MonitorOptions options = {});
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// Returns the statistics so far. Only the loop's thread can list the chains of awaits. Another
  /// thread waits up to 20 ms for that, and otherwise gets the last list that was made.
  [[nodiscard]] Snapshot snapshot() const;

  /// Writes the flight recorder as Chrome trace JSON, which Perfetto opens.
  void write_trace(std::ostream& out) const;
  /// Throws `std::system_error` if the file cannot be written.
  void write_trace(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<detail::Probe> probe_;
};

/// Names what the running callback does from here on, for a monitor, until its next label or its
/// end. It also names the running coroutine in chains of awaits, until its next label. Labels are
/// cut at 100 bytes, and a monitor times only the first 4,096 distinct labels.
void label(std::string_view text);

}  // namespace tickloop
