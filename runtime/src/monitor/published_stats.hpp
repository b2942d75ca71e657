// All that the loop thread shows to the watchdog and to snapshots. Only the loop thread writes,
// except where noted; any thread may read.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "inbox/mailbox.hpp"
#include "monitor/flight_recorder.hpp"
#include "monitor/ledger.hpp"
#include "monitor/published.hpp"
#include "monitor/reporter.hpp"

namespace tickloop::detail {

struct PublishedStats {
  struct PerSource {
    /// Of the local queue; for timers, of those that are set.
    Published<std::size_t> depth;
    Published<Stamp> oldest{no_stamp};
    PublishedHistogram lag;
    PublishedHistogram run_time;
    PublishedHistogram depth_samples;
  };

  struct PerLane {
    PublishedHistogram waiting;
    PublishedHistogram service;
  };

  PublishedStats(std::shared_ptr<Mailbox> loop_mailbox, bool simulated, MonitorOptions settings);

  PerSource& operator[](Source source) noexcept {
    return sources[static_cast<std::size_t>(source)];
  }

  /// The loop's time.
  [[nodiscard]] Nanos now() const noexcept;
  [[nodiscard]] std::size_t depth(Source from) const noexcept;
  [[nodiscard]] Duration oldest(Source from) const noexcept;
  /// What the loop is running.
  [[nodiscard]] Account current() const noexcept;
  [[nodiscard]] Snapshot snapshot() const;
  void write_trace(std::ostream& out) const;
  void write_trace(const std::filesystem::path& path) const;

  const std::shared_ptr<Mailbox> mailbox;
  const MonitorOptions options;
  StampClock clock;
  ThreadUsage usage;
  FlightRecorder recorder;
  Reporter reporter;
  const Nanos began;
  Published<Nanos> ended{no_time};

  Published<Activity> activity{Activity::host};
  Published<Site> site;
  Published<Source> source{Source::script};
  /// Released by the loop, and acquired by `current`, since readers follow it.
  std::atomic<const std::string*> label{nullptr};
  /// Changes with each task, and each wait. A task includes its checkpoint.
  Published<std::uint64_t> task_serial;
  Published<Nanos> task_start;
  Published<std::uint64_t> microtasks_in_checkpoint;
  /// Written by the watchdog: the last `task_serial` whose stall it reported.
  Published<std::uint64_t> reported_serial{~std::uint64_t{0}};

  /// Asleep or with the host, not counting the present span.
  Published<Nanos> time_not_running;
  Published<TimePoint> timer_due{never};
  Published<TimePoint> frame_due{never};
  Published<std::uint64_t> frames_rendered;
  Published<std::uint64_t> frames_late;
  Published<std::uint64_t> frames_dropped;
  std::array<PerSource, source_count> sources;
  std::array<PerLane, pool_lane_count> lanes;
  PublishedHistogram checkpoint_time;
  PublishedHistogram checkpoint_jobs;

 private:
  [[nodiscard]] const Inbox* inbox_of(Source from) const noexcept;
};

}  // namespace tickloop::detail
