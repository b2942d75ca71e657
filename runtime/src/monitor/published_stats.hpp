// Everything that the loop thread publishes for the watchdog and for snapshots. Only the loop
// thread writes, except where noted; any thread may read.
#pragma once

#include <array>
#include <atomic>
#include <fstream>
#include <memory>
#include <optional>

#include "base/descriptor.hpp"
#include "inbox/mailbox.hpp"
#include "monitor/chain_census.hpp"
#include "monitor/flight_recorder.hpp"
#include "monitor/ledger.hpp"
#include "monitor/published.hpp"
#include "monitor/reporter.hpp"
#include "monitor/running_chain.hpp"

namespace tickloop::detail {

struct PublishedStats {
  struct PerSource {
    /// The length of the local queue. For timers, the number that are set.
    Published<std::size_t> depth;
    Published<Stamp> oldest{no_stamp};
    PublishedHistogram lag;
    PublishedHistogram run_time;
    PublishedHistogram depth_samples;
  };

  struct PerLane {
    PublishedHistogram waiting;
    PublishedHistogram service;
    /// How long the oldest job without a thread had waited when the loop last checked.
    Published<Nanos> oldest;
  };

  PublishedStats(std::shared_ptr<Mailbox> loop_mailbox, MonitorOptions settings)
      : mailbox(std::move(loop_mailbox)),
        options(std::move(settings)),
        clock(mailbox->clock.simulated()),
        recorder(options.trace_events),
        reporter(options.on_report),
        began(now()),
        task_start(began) {}

  PerSource& operator[](Source source) noexcept {
    return sources[static_cast<std::size_t>(source)];
  }

  /// The loop's time.
  Nanos now() const noexcept { return to_nanos(mailbox->clock.now()); }
  std::size_t depth(Source from) const noexcept {
    const Inbox* inbox = inbox_of(from);
    return sources[static_cast<std::size_t>(from)].depth.get() +
           (inbox != nullptr ? inbox->shared_backlog() : 0);
  }

  Duration oldest(Source from) const noexcept {
    if (ended.get() != no_time) return {};
    if (from == Source::timer || from == Source::frame) {
      const Nanos due = to_nanos((from == Source::timer ? timer_due : frame_due).get());
      const Nanos time = now();
      return Duration(due < time ? time - std::max(due, began) : 0);
    }
    Stamp stamp = sources[static_cast<std::size_t>(from)].oldest.get();
    const Inbox* inbox = inbox_of(from);
    if (stamp == no_stamp && inbox != nullptr && inbox->shared_backlog() != 0)
      stamp = inbox->first_ungathered();
    if (stamp == no_stamp) return {};
    return std::max(clock.age(stamp, mailbox->clock.stamp()), Duration::zero());
  }

  /// What the loop is running.
  Account current() const noexcept {
    return {site.get(), label.load(std::memory_order_acquire), source.get(), activity.get()};
  }

  /// Any thread.
  void add_report(Report report, Undelivered& undelivered) {
    reporter.add(std::move(report), Duration(now() - began), undelivered);
  }
  /// Called before a snapshot that is taken off the loop thread.
  void request_chains() {
    if (ended.get() == no_time) census.request(mailbox->wake_ups);
  }

  Snapshot snapshot() const {
    Snapshot result;
    const Nanos end = ended.get() != no_time ? ended.get() : now();
    const bool resting =
        activity.get() == Activity::asleep || activity.get() == Activity::application;
    const Nanos idle = time_not_running.get() + (resting ? end - task_start.get() : 0);
    result.elapsed = Duration(end - began);
    if (end > began)
      result.utilisation =
          std::clamp(1 - static_cast<double>(idle) / static_cast<double>(end - began), 0.0, 1.0);
    for (std::size_t index = 0; index < source_count; ++index) {
      const PerSource& live = sources[index];
      const auto from = static_cast<Source>(index);
      result.sources[index] = {live.lag.copy(), live.run_time.copy(), live.depth_samples.copy(),
                               depth(from), oldest(from)};
    }
    for (std::size_t index = 0; index < pool_lane_count; ++index) {
      const Nanos oldest = ended.get() != no_time ? 0 : lanes[index].oldest.get();
      result.lanes[index] = {lanes[index].waiting.copy(), lanes[index].service.copy(),
                             Duration(oldest)};
    }
    result.checkpoint_time = checkpoint_time.copy();
    result.checkpoint_jobs = checkpoint_jobs.copy();
    result.frames = {frames_rendered.get(), frames_late.get(), frames_dropped.get()};
    // Omit a shorter span: it may end up in an open epoch, which the next snapshot cannot see.
    constexpr Nanos shortest_unfinished = 10'000'000;
    const Account running = current();
    const Nanos so_far = end - span_start.get();
    result.sites =
        sites.copy(running, running.activity < Activity::asleep && ended.get() == no_time &&
                                    so_far >= shortest_unfinished
                                ? so_far
                                : 0);
    reporter.show_in(result);
    census.show_in(result);
    return result;
  }

  void write_trace(std::ostream& out) const {
    std::optional<TraceEvent> unfinished;
    if (const Account running = current(); running.activity < Activity::asleep) {
      const Nanos start = task_start.get();
      unfinished = {
          TraceEvent::Type::unfinished, running.source, running.site, running.label, start,
          std::max(start, now())};
    }
    recorder.write(out, usage.id(), unfinished);
  }

  void write_trace(const std::filesystem::path& path) const {
    errno = 0;
    std::ofstream file(path);
    if (file) write_trace(file);
    if (file) file.close();
    if (!file) throw os_error(errno != 0 ? errno : EIO, "write_trace \"" + path.native() + '"');
  }

  /// Replaces the snapshot file atomically, so that a reader never sees a partial one.
  void publish() {
    request_chains();
    const std::string text = to_json(snapshot());
    const std::string temporary =
        options.publish.native() + "." + std::to_string(usage.id()) + ".tmp";
    errno = 0;
    std::ofstream file(temporary);
    if (file << text) file.close();
    if (file && rename(temporary.c_str(), options.publish.c_str()) == 0) return;
    const int error = errno != 0 ? errno : EIO;
    unlink(temporary.c_str());
    throw os_error(error, "publish \"" + options.publish.native() + '"');
  }

  const std::shared_ptr<Mailbox> mailbox;
  const MonitorOptions options;
  StampClock clock;
  ThreadUsage usage;
  FlightRecorder recorder;
  Reporter reporter;
  Undelivered loops_reports;
  Undelivered watchdogs_reports;
  SiteTimes sites;
  ChainCensus census;
  RunningChain chain;
  const Nanos began;
  Published<Nanos> ended{no_time};

  Published<Activity> activity{Activity::application};
  Published<Site> site;
  Published<Source> source{Source::script};
  /// Stored with release by the loop and loaded with acquire by `current`, since readers
  /// dereference the pointer.
  std::atomic<const std::string*> label{nullptr};
  /// Changes with each task, and each wait. A task includes its checkpoint.
  Published<std::uint64_t> task_serial;
  Published<Nanos> task_start;
  /// When the running callback, microtask or labelled section began.
  Published<Nanos> span_start;
  Published<std::uint64_t> microtasks_in_checkpoint;
  /// The deadline of the latest idle callback. Time before it does not count as a stall.
  Published<Nanos> granted_until{no_time};
  /// When the loop should next check for pool jobs that wait for a thread, if any jobs are pending.
  Published<Nanos> lanes_due{no_time};
  /// Written by the watchdog: the last `task_serial` whose stall it reported, at what length, and
  /// with what cause.
  Published<std::uint64_t> reported_serial{~std::uint64_t{0}};
  Published<Nanos> reported_length;
  Published<Cause> reported_cause;

  /// Total time asleep or in the application's code, not counting the current span.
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
  const Inbox* inbox_of(Source from) const noexcept {
    if (from == Source::posted) return &mailbox->posts;
    return from == Source::io ? &mailbox->completions : nullptr;
  }
};

}  // namespace tickloop::detail
