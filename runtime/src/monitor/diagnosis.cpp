// The part of the probe that turns a delay into a report.
#include <algorithm>
#include <map>

#include "monitor/probe.hpp"

namespace tickloop::detail {

// Called between two tasks. Returns the time at which the diagnosis ended, so that no task is
// blamed for the time that it took.
Nanos Probe::diagnose(Nanos now) noexcept {
  const bool ran_code = task_.activity == Activity::callback || span_.activity < Activity::asleep;
  const std::uint64_t reports_before = reports_made_;
  log_failure_of([&] {
    if (ran_code && now - std::max(task_start_, stats_.granted_until.get()) > threshold_)
      report_stall(now);
    // An idle callback is meant to wait.
    if (task_ready_ != no_time && task_start_ - task_ready_ > threshold_ &&
        task_.source != Source::idle) {
      report_late(task_, task_ready_, now, false);
    }
    if (std::exchange(epoch_ended_, false) && now >= queues_sampled_at_ + 1'000'000)
      sample_queues(now);
  });
  return reports_made_ == reports_before ? now : std::max(now, stats_.now());
}

void Probe::sample_queues(Nanos now) {
  queues_sampled_at_ = now;
  on_deadlines_changed();
  if (const Nanos due = stats_.lanes_due.get(); due != no_time && now >= due) look_at_lanes(now);
  for (std::size_t index = 0; index < source_count; ++index) {
    const auto source = static_cast<Source>(index);
    stats_[source].depth_samples.record(static_cast<std::int64_t>(stats_.depth(source)));

    // A task that is passed over repeatedly may never run, so report it while it still waits.
    const auto [first, stamp] = core_.queues.peek(source);
    Waiting& waiting = waiting_[index];
    if (stamp != waiting.stamp) waiting = {stamp, now};
    if (stamp != no_stamp && now - waiting.first_since > threshold_ &&
        ++waiting.sightings == fewest_sightings) {
      report_late({first->site, nullptr, source, Activity::callback}, stats_.clock.to_nanos(stamp),
                  now, true);
    }
  }
}

// Returns whether to report this victim (a delayed task or job). All victims of one incident at one
// site share one report once their wait has ended.
bool Probe::is_news(Site victim, Nanos ready, Nanos until, bool ongoing) {
  if (!ongoing) {
    Nanos& last = last_reported_.try_emplace(key_of(victim), no_time).first->second;
    if (ready < last) return false;
    last = until;
  }
  return stats_.reporter.admit(until, Duration(until - ready));
}

bool Probe::deliver_reports() noexcept {
  if (stats_.census.is_wanted()) [[unlikely]] {
    on_activity(span_.activity == Activity::asleep ? Activity::asleep : Activity::housekeeping);
    log_failure_of([this] { stats_.census.take(core_.owners, core_.clock.now()); });
  }
  const bool delivers_all = std::exchange(delivers_all_, false);
  if ((stats_.loops_reports.empty() && !delivers_all) || stats_.reporter.delivering()) return false;
  const std::shared_ptr<Probe> keep = shared_from_this();  // The hook may destroy the monitor.
  on_activity(Activity::housekeeping);
  bool delivered = false;
  while (attached() && ((delivers_all && stats_.reporter.deliver_first(stats_.watchdogs_reports)) ||
                        stats_.reporter.deliver_first(stats_.loops_reports)))
    delivered = true;
  return delivered;
}

void Probe::finish_reports() noexcept {
  watchdog_->finish_reports();
  delivers_all_ = !stats_.watchdogs_reports.empty();
}

void Probe::keep_chain(Nanos now) noexcept {
  constexpr std::size_t most_kept = 16;
  log_failure_of([&] {
    if (long_resumptions_.size() == most_kept) long_resumptions_.pop_front();
    long_resumptions_.push_back({span_start_, now, stats_.chain.read()});
  });
}

void Probe::add_report(Report report, Nanos from, Nanos until) {
  ++reports_made_;
  Nanos longest = 0;
  for (const auto& [start, end, chain] : long_resumptions_) {
    const Nanos overlap = std::min(end, until) - std::max(start, from);
    if (overlap <= longest || chain.empty() || !report.culprit ||
        key_of(chain.back().site) != key_of(report.culprit->site))
      continue;
    longest = overlap;
    report.chain = chain;
  }
  // Stacks are sampled in real time.
  watchdog_->add_report(std::move(report), core_.clock.simulated() ? until : from, until,
                        stats_.loops_reports);
}

void Probe::report_late(const Account& victim, Nanos ready, Nanos now, bool ongoing) {
  const Nanos until = ongoing ? now : task_start_;
  // A delay caused by an idle callback that met its deadline is not reported, unless the threshold
  // is shorter than the time that the callback was granted.
  if (threshold_ >= granted_length_ &&
      until - std::max(ready, stats_.granted_until.get()) <= threshold_)
    return;
  if (!is_news(victim.site, ready, until, ongoing)) return;
  Report report =
      ledger_.explain(ready, until, core_.rules.phases ? Source::script : victim.source, now);
  report.victim = victim.place();
  if (!ongoing) report.victim->lane = task_lane_;
  report.ongoing = ongoing;
  add_report(std::move(report), ready, until);
}

void Probe::report_stall(Nanos now) {
  const Nanos length = now - task_start_;
  // The watchdog's report is enough, unless the stall went on much longer, or the watchdog blamed
  // the OS and the callback has turned out to be slow itself.
  const bool is_known =
      stats_.reported_serial.get() == stats_.task_serial.get() &&
      length < scaled(stats_.reported_length.get(), stats_.options.stacks ? 1.25 : 2);
  if (is_known && (stats_.reported_cause.get() != Cause::os_not_running ||
                   !ledger_.explain(task_start_, now, Source::script, now).culprit))
    return;
  if (stats_.reporter.admit(now, Duration(length)))
    add_report(ledger_.explain(task_start_, now, Source::script, now), task_start_, now);
}

// Reports jobs that still wait for a thread, since one that never starts would go unreported.
void Probe::look_at_lanes(Nanos now) {
  std::array<const PoolTiming*, pool_lane_count> oldest{};
  // The scan is bounded. A job behind many jobs of another lane is reported only when it ends.
  std::size_t looks_left = 4096;
  std::ignore = out_.any_of([&](const PoolTiming& job) {
    const PoolTiming*& first = oldest[static_cast<std::size_t>(job.lane)];
    if (first == nullptr && job.started.load(std::memory_order_relaxed) == no_stamp) first = &job;
    return --looks_left == 0;
  });
  Nanos due = out_.empty() ? no_time : now + threshold_;
  for (std::size_t lane = 0; lane < pool_lane_count; ++lane) {
    const Nanos since =
        oldest[lane] != nullptr ? stats_.clock.to_nanos(oldest[lane]->submitted) : no_time;
    stats_.lanes[lane].oldest.set(since != no_time && now - since >= threshold_ ? now - since : 0);
    if (since == no_time) continue;
    oldest_submitted_[lane] = oldest[lane]->submitted;
    if (now - since < threshold_) {
      due = std::min(due, since + threshold_);
      continue;
    }
    // As for a stall, report again after a second, and then each time that the wait doubles.
    Nanos& last = lane_reported_at_[lane];
    if (since < last && now - last < std::max<Nanos>(last - since, Duration(1s).count())) continue;
    last = now;
    report_lane_wait(*oldest[lane], now, true);
  }
  stats_.lanes_due.set(due);
}

void Probe::report_lane_wait(const PoolTiming& victim, Nanos until, bool ongoing) {
  const Nanos submitted = stats_.clock.to_nanos(victim.submitted);
  const Duration delay(until - submitted);
  if (!is_news(victim.site, submitted, until, ongoing)) return;
  struct Share {
    Site site;
    Nanos time = 0;
    std::uint64_t jobs = 0;
  };
  std::map<std::uintptr_t, Share> shares;
  const auto count = [&](const PoolRun& run) {
    const Nanos overlap = std::min(run.end, until) - std::max(run.start, submitted);
    if (run.lane != victim.lane || overlap <= 0 || run.site.line() == 0) return;
    Share& share = shares.try_emplace(key_of(run.site), Share{run.site}).first->second;
    share.time += overlap;
    ++share.jobs;
  };
  const auto chief = [&] {
    const auto found =
        std::ranges::max_element(shares, {}, [](const auto& entry) { return entry.second.time; });
    return found != shares.end() && found->second.time >= delay.count() / 2 ? &found->second
                                                                            : nullptr;
  };
  std::ranges::for_each(pool_runs_, count);
  out_.for_each([&](const PoolTiming& other) {
    const Stamp started = other.started.load(std::memory_order_relaxed);
    if (started != no_stamp) count({other.site, other.lane, stats_.clock.to_nanos(started), until});
  });
  if (chief() == nullptr) {
    // Other loops' jobs are known only if they held the threads at the end of the wait.
    shares.clear();
    for (const Site site : ongoing ? victim.view->running_jobs() : std::vector{victim.preceded_by})
      count({site, victim.lane, submitted, until});
  }

  Report report{.victim = Place{.site = victim.site, .source = Source::io, .lane = victim.lane},
                .delay = delay,
                .ongoing = ongoing,
                .waited_for_a_thread = true};
  if (const Share* share = chief()) {
    report.cause = Cause::full_pool_lane;
    report.culprit = Place{.site = share->site, .source = Source::io, .lane = victim.lane};
    report.blamed = std::min(delay, Duration(share->time));
    report.count = share->jobs;
  } else if (const auto [began, ended] = victim.view->last_wait_for_arena(); began != TimePoint()) {
    const Duration kept_out(std::min(to_nanos(ended), until) -
                            std::max(to_nanos(began), submitted));
    if (kept_out >= delay / 2) {
      report.cause = Cause::full_pool_lane;
      report.blamed = kept_out;
    }
  }
  add_report(std::move(report));
}

void Probe::on_shortage(Site site, Duration waited) noexcept {
  log_failure_of([&] {
    if (!stats_.reporter.admit(stats_.now(), waited)) return;
    add_report({.victim = Place{site, Source::io},
                .cause = Cause::descriptor_shortage,
                .delay = waited,
                .blamed = waited,
                .ongoing = true});
  });
}

}  // namespace tickloop::detail
