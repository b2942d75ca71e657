// The part of the probe that turns a delay into a report.
#include <algorithm>
#include <map>

#include "monitor/probe.hpp"

namespace tickloop::detail {

// Called between two tasks. Gives the time at which it was done, so that nobody is blamed for it.
Nanos Probe::diagnose(Nanos now) noexcept {
  const bool ran_code = task_.activity == Activity::callback || span_.activity < Activity::asleep;
  const std::uint64_t reports_before = reports_made_;
  now_ = now;
  log_failure_of([&] {
    if (ran_code && now - task_start_ > threshold_) report_stall(now);
    // An idle callback is meant to wait.
    if (task_ready_ != no_time && task_start_ - task_ready_ > threshold_ &&
        task_.source != Source::idle) {
      report_late(task_, task_ready_, task_start_, false);
    }
    if (std::exchange(epoch_ended_, false)) sample_queues(now);
  });
  return reports_made_ == reports_before ? now : std::max(now, stats_.now());
}

void Probe::sample_queues(Nanos now) {
  on_deadlines_changed();
  for (std::size_t index = 0; index < source_count; ++index) {
    const auto source = static_cast<Source>(index);
    stats_[source].depth_samples.record(static_cast<std::int64_t>(stats_.depth(source)));

    // Work that is passed over again and again may never run, and so never be reported as late.
    const Task* first = core_.queues.peek(source);
    const Stamp stamp = first != nullptr ? first->stamp : no_stamp;
    Waiting& waiting = waiting_[index];
    if (stamp != waiting.stamp) waiting = {stamp, now};
    if (stamp != no_stamp && now - waiting.first_since > threshold_ &&
        ++waiting.sightings == fewest_sightings) {
      report_late({first->site, nullptr, source, Activity::callback}, stats_.clock.to_nanos(stamp),
                  now, true);
    }
  }
}

// The victims that one incident leaves at one site get one report.
bool Probe::is_news(Site victim, Nanos ready, Nanos now) {
  Nanos& last = last_reported_.try_emplace(key_of(victim), no_time).first->second;
  if (ready < last) return false;
  last = now;
  return stats_.reporter.admit(now);
}

bool Probe::deliver_reports() noexcept {
  if (undelivered_.empty() || stats_.reporter.delivering()) return false;
  const std::shared_ptr<Probe> keep = shared_from_this();  // The hook may destroy the monitor.
  on_activity(Activity::housekeeping);
  bool delivered = false;
  while (attached() && !undelivered_.empty() && stats_.reporter.deliver_first(undelivered_))
    delivered = true;
  return delivered;
}

void Probe::add_report(Report report) {
  ++reports_made_;
  watchdog_->request_trace();
  stats_.reporter.add(std::move(report), undelivered_);
}

void Probe::report_late(const Account& victim, Nanos ready, Nanos until, bool ongoing) {
  if (ongoing ? !stats_.reporter.admit(until) : !is_news(victim.site, ready, until)) return;
  ledger_.end_epoch(now_);
  Report report =
      ledger_.explain(ready, until, core_.rules.phases ? Source::script : victim.source);
  report.victim = victim.place();
  report.ongoing = ongoing;
  add_report(std::move(report));
}

void Probe::report_stall(Nanos now) {
  if (stats_.reported_serial.get() == stats_.task_serial.get() || !stats_.reporter.admit(now))
    return;
  ledger_.end_epoch(now);
  add_report(ledger_.explain(task_start_, now, Source::script));
}

void Probe::report_lane_wait(const PoolRun& victim, Nanos submitted) {
  if (!is_news(victim.site, submitted, victim.start)) return;
  struct Share {
    Site site;
    Nanos time = 0;
    std::uint64_t jobs = 0;
  };
  std::map<std::uintptr_t, Share> shares;
  const auto count = [&](const PoolRun& run) {
    const Nanos overlap = std::min(run.end, victim.start) - std::max(run.start, submitted);
    if (run.lane != victim.lane || overlap <= 0) return;
    Share& share = shares.try_emplace(key_of(run.site), Share{run.site}).first->second;
    share.time += overlap;
    ++share.jobs;
  };
  std::ranges::for_each(pool_runs_, count);
  core_.resources.all.for_each([&](const LoopResource& other) {
    const PoolTiming* timing = other.timing();
    const Stamp started =
        timing != nullptr ? timing->started.load(std::memory_order_relaxed) : no_stamp;
    if (started != no_stamp)
      count({other.site(), timing->lane, stats_.clock.to_nanos(started), victim.start});
  });

  // Jobs of another loop, or the host's own oneTBB work, are not seen from here.
  Report report{.victim = Place{victim.site, Source::io},
                .delay = Duration(victim.start - submitted)};
  const auto chief =
      std::ranges::max_element(shares, {}, [](const auto& entry) { return entry.second.time; });
  if (chief != shares.end() && chief->second.time >= report.delay.count() / 2) {
    report.cause = Cause::full_pool_lane;
    report.culprit = Place{chief->second.site, Source::io};
    report.blamed = std::min(report.delay, Duration(chief->second.time));
    report.count = chief->second.jobs;
  }
  add_report(std::move(report));
}

}  // namespace tickloop::detail
