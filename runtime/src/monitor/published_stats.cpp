#include "monitor/published_stats.hpp"

#include <fstream>

#include "base/descriptor.hpp"

namespace tickloop::detail {

PublishedStats::PublishedStats(std::shared_ptr<Mailbox> loop_mailbox, bool simulated,
                               MonitorOptions settings)
    : mailbox(std::move(loop_mailbox)),
      options(std::move(settings)),
      clock(simulated),
      recorder(options.trace_events),
      reporter(options.on_report),
      began(now()),
      task_start(began) {}

Nanos PublishedStats::now() const noexcept {
  return to_nanos(clock.simulated() ? mailbox->stamper.simulated_time()
                                    : std::chrono::steady_clock::now());
}

const Inbox* PublishedStats::inbox_of(Source from) const noexcept {
  if (from == Source::posted) return &mailbox->posts;
  return from == Source::io ? &mailbox->completions : nullptr;
}

std::size_t PublishedStats::depth(Source from) const noexcept {
  const Inbox* inbox = inbox_of(from);
  return sources[static_cast<std::size_t>(from)].depth.get() +
         (inbox != nullptr ? inbox->shared_backlog() : 0);
}

Duration PublishedStats::oldest(Source from) const noexcept {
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
  return std::max(clock.age(stamp, mailbox->stamper.stamp()), Duration::zero());
}

Account PublishedStats::current() const noexcept {
  return {site.get(), label.load(std::memory_order_acquire), source.get(), activity.get()};
}

Snapshot PublishedStats::snapshot() const {
  Snapshot result;
  const Nanos end = ended.get() != no_time ? ended.get() : now();
  const bool resting = activity.get() == Activity::asleep || activity.get() == Activity::host;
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
  for (std::size_t index = 0; index < pool_lane_count; ++index)
    result.lanes[index] = {lanes[index].waiting.copy(), lanes[index].service.copy()};
  result.checkpoint_time = checkpoint_time.copy();
  result.checkpoint_jobs = checkpoint_jobs.copy();
  result.frames = {frames_rendered.get(), frames_late.get(), frames_dropped.get()};
  result.reports = reporter.latest();
  return result;
}

void PublishedStats::write_trace(std::ostream& out) const {
  std::optional<TraceEvent> unfinished;
  if (const Account running = current(); running.activity < Activity::asleep) {
    const Nanos start = task_start.get();
    unfinished = {TraceEvent::Type::unfinished, running.source, running.site, running.label, start,
                  std::max(start, now())};
  }
  recorder.write(out, usage.id(), unfinished);
}

void PublishedStats::write_trace(const std::filesystem::path& path) const {
  errno = 0;
  std::ofstream file(path);
  if (file) write_trace(file);
  if (file) file.close();
  if (!file) throw os_error(errno != 0 ? errno : EIO, "write_trace \"" + path.native() + '"');
}

}  // namespace tickloop::detail
