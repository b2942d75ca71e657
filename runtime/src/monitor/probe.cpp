#include "monitor/probe.hpp"

namespace tickloop::detail {

Probe* Probe::current() noexcept {
  return current_core != nullptr ? static_cast<Probe*>(current_core->agenda.observer) : nullptr;
}

Probe::Probe(Core& core, const Timers& timers, const Frames& frames, MonitorOptions options)
    : core_(core),
      timers_(timers),
      frames_(frames),
      stats_(core.mailbox, std::move(options)),
      ledger_(stats_.began, stats_.options.threshold.count(),
              core.clock.simulated() ? nullptr : &stats_.usage, stats_.sites),
      threshold_(stats_.options.threshold.count()),
      span_start_(stats_.began),
      task_start_(stats_.began),
      frames_before_(frames.counts()) {
  constexpr std::size_t pool_history = 4096;
  pool_runs_.resize(pool_history);
  if (core.dispatcher.running) begin_span({.activity = Activity::housekeeping}, span_start_);
  watchdog_.emplace(stats_);
  attach(Site(), false);
  core_.agenda.observer = this;
  core.clock.set_stamping(true);
  show_all();
}

void Probe::show_all() noexcept {
  for (std::size_t index = 0; index < source_count; ++index) show_queue(static_cast<Source>(index));
  on_deadlines_changed();
}

void Probe::on_loop_destroyed() noexcept {
  if (!attached()) return;
  stats_.ended.set(stats_.now());
  stats_.census.close();
  watchdog_.reset();
  while (!out_.empty()) out_.pop_front();
  core_.clock.set_stamping(false);
  core_.agenda.observer = nullptr;
  detach();
}

void Probe::close() noexcept {
  const bool between_runs = attached() && !core_.dispatcher.running;
  on_loop_destroyed();
  while (between_runs && stats_.reporter.deliver_first(stats_.loops_reports)) {
  }
}

Snapshot Probe::snapshot() {
  if (current() != this) {
    stats_.request_chains();
  } else {
    if (!core_.dispatcher.running) watchdog_->finish_reports();
    stats_.census.take(core_.owners, core_.clock.now());
  }
  return stats_.snapshot();
}

inline Nanos Probe::read_clock() noexcept {
  Nanos now = stats_.clock.to_nanos(core_.clock.stamp());
  if (ledger_.epoch_is_over(now) || now < span_start_) [[unlikely]] {
    stats_.clock.calibrate();
    now = std::max(stats_.now(), span_start_);
  }
  return now;
}

inline void Probe::begin_span(const Account& account, Nanos now) noexcept {
  span_.assign(account);
  span_start_ = now;
  stats_.span_start.set(now);
  stats_.activity.set(account.activity);
  stats_.site.set(account.site);
  stats_.source.set(account.source);
  stats_.label.store(account.label,
                     std::memory_order_release);  // Partner: `PublishedStats::current`.
}

[[gnu::always_inline]] inline Nanos Probe::end_span(bool ends_call) noexcept {
  const Nanos now = read_clock();
  const Nanos time = now - span_start_;
  const bool is_microtask = !in_callback_ && span_.activity < Activity::asleep;
  if (in_callback_) {
    // A task in the posted queue may turn out to be a timer or an immediate, or to have been
    // cleared.
    span_.source = task_.source = core_.dispatcher.source;
    // A short span before a callback's first label is ignored when choosing the task's label.
    if (time >= longest_span_ && (span_.label != nullptr || time >= ledger_.epoch_length())) {
      task_.label = span_.label;
      longest_span_ = time;
    }
    if (ends_call) end_callback(now);
  }

  if (time >= ledger_.epoch_length()) [[unlikely]] {
    if (is_microtask)
      stats_.recorder.record(
          {TraceEvent::Type::microtask, span_.source, span_.site, span_.label, span_start_, now});
    stats_.span_start.set(now);  // Otherwise a snapshot could count the span twice.
    if (is_microtask && time >= threshold_ / 4) keep_chain(now);
    ledger_.add_long(span_, span_start_, now, ends_call ? 1 : 0);
    epoch_ended_ = true;
    return now;
  }
  // The first few microtasks of a checkpoint are charged to its task.
  if (is_microtask && span_.activity == Activity::callback &&
      task_.activity == Activity::callback) {
    ledger_.add({task_.site, span_.label, task_.source, task_.activity}, time, 0);
  } else {
    ledger_.add(span_, time, ends_call ? 1 : 0);
  }
  if (ledger_.epoch_is_over(now)) [[unlikely]] {
    ledger_.end_epoch(now);
    epoch_ended_ = true;
  }
  return now;
}

[[gnu::always_inline]] inline void Probe::end_callback(Nanos now) noexcept {
  in_callback_ = false;
  if (task_.source == Source::script) task_ready_ = no_time;
  const Nanos lag = task_ready_ == no_time ? 0 : std::max<Nanos>(task_start_ - task_ready_, 0);
  if (task_ready_ != no_time) stats_[task_.source].lag.record(lag);
  stats_.recorder.record({TraceEvent::Type::task, task_.source, task_.site, task_.label,
                          task_start_, now, task_queued_, lag, 0, task_thread_});
}

void Probe::end_checkpoint(Nanos now) noexcept {
  stats_.checkpoint_time.record(now - checkpoint_start_);
  stats_.checkpoint_jobs.record(static_cast<std::int64_t>(microtasks_));
  stats_.recorder.record({TraceEvent::Type::checkpoint, span_.source, span_.site, nullptr,
                          checkpoint_start_, now, no_time, static_cast<std::int64_t>(microtasks_)});
  stats_.microtasks_in_checkpoint.set(microtasks_ = 0);
}

[[gnu::always_inline]] inline Nanos Probe::end_task() noexcept {
  const bool rested = span_.activity == Activity::asleep || span_.activity == Activity::application;
  Nanos now = end_span();
  if (microtasks_ != 0) end_checkpoint(now);
  if (task_.activity == Activity::callback) stats_[task_.source].run_time.record(now - task_start_);
  if (stats_.granted_until.get() > now) [[unlikely]]
    stats_.granted_until.set(now);
  if (rested) stats_.time_not_running.add(now - span_start_);
  if (epoch_ended_ || (task_ready_ != no_time && task_start_ - task_ready_ > threshold_))
      [[unlikely]]
    now = diagnose(now);
  stats_.chain.clear();
  task_lane_.reset();
  task_ready_ = no_time;
  task_start_ = now;
  stats_.task_start.set(now);
  stats_.task_serial.add(1);
  return now;
}

void Probe::on_callback(const CallbackInfo& callback) noexcept {
  const auto& [source, site, queued, due, thread, granted] = callback;
  const Nanos now = end_task();
  task_.assign({site, nullptr, source, Activity::callback});
  begin_span(task_, now);
  in_callback_ = true;
  longest_span_ = 0;
  if (granted > 0ns) [[unlikely]] {
    granted_length_ = granted.count();
    stats_.granted_until.set(now + granted_length_);
  }
  task_queued_ = queued == no_stamp ? no_time : stats_.clock.to_nanos(queued);
  // A timer is not late for the time before it was set, or before there was a monitor.
  task_ready_ = due == never ? task_queued_ : std::max({to_nanos(due), task_queued_, stats_.began});
  task_thread_ = thread;
  if (due == never) {
    show_queue(source);
  } else {
    on_deadlines_changed();
  }
}

void Probe::on_microtask(Microtask& microtask, bool is_tick) noexcept {
  const Nanos now = end_span();
  const Site site = microtask.site;
  const Frame* frame = microtask.as_frame();
  frame != nullptr ? stats_.chain.set(*frame) : stats_.chain.clear();
  if (microtasks_++ == 0) checkpoint_start_ = now;
  stats_.microtasks_in_checkpoint.set(microtasks_);
  const Activity chain = is_tick ? Activity::tick_chain : Activity::microtask_chain;
  // A microtask without a site inherits the site of the previous span.
  begin_span({site.line() != 0 ? site : span_.site, nullptr, core_.dispatcher.source,
              microtasks_ > shortest_chain ? chain : Activity::callback},
             now);
}

void Probe::on_activity(Activity activity) noexcept {
  const bool was_asleep = span_.activity == Activity::asleep;
  const Nanos now = end_task();
  task_ = {.site = activity == Activity::application ? run_site_ : Site(), .activity = activity};
  begin_span(task_, now);
  on_deadlines_changed();
  if (was_asleep) watchdog_->loop_woke();
}

void Probe::on_run(Site site) noexcept {
  span_.site = run_site_ = site;
  on_activity(Activity::housekeeping);
}

Stamp Probe::on_queued(Source source, Stamp ready_since) noexcept {
  const Stamp stamp = ready_since != no_stamp ? ready_since : core_.clock.stamp();
  PublishedStats::PerSource& stats = stats_[source];
  if (stats.depth.get() == 0) stats.oldest.set(stamp);
  stats.depth.add(1);
  return stamp;
}

inline void Probe::show_queue(Source source) noexcept {
  stats_[source].depth.set(core_.queues.local(source).size());
  stats_[source].oldest.set(core_.queues.peek(source).stamp);
}

void Probe::on_deadlines_changed() noexcept {
  // The application need not step the loop for unreferenced work, so such work is never overdue.
  const bool obliged = core_.dispatcher.running || core_.agenda.alive_count > 0;
  stats_.timer_due.set(obliged ? timers_.oldest_due() : never);
  stats_.frame_due.set(obliged ? frames_.due() : never);
  stats_[Source::timer].depth.set(timers_.count());
  const FrameCounts& frames = frames_.counts();
  stats_.frames_rendered.set(frames.rendered - frames_before_.rendered);
  stats_.frames_late.set(frames.late - frames_before_.late);
  stats_.frames_dropped.set(frames.dropped - frames_before_.dropped);
}

void Probe::on_operation_begun(PoolTiming& timing) noexcept {
  out_.push_back(timing);
  // Simulated time stands still while a job is pending.
  if (stats_.lanes_due.get() == no_time && !core_.clock.simulated())
    stats_.lanes_due.set(stats_.clock.to_nanos(timing.submitted) + threshold_);
}

// The oldest job that `look_at_lanes` found may be ending now, and there may be no further scan.
void Probe::forget_oldest_if(const PoolTiming& timing) noexcept {
  const auto lane = static_cast<std::size_t>(timing.lane);
  if (timing.submitted <= oldest_submitted_[lane]) stats_.lanes[lane].oldest.set(0);
}

void Probe::on_operation_given_up(const PoolTiming& timing) noexcept {
  forget_oldest_if(timing);
  if (timing.started.load(std::memory_order_relaxed) != no_stamp) return;
  stats_.lanes[static_cast<std::size_t>(timing.lane)].waiting.record(
      stats_.now() - stats_.clock.to_nanos(timing.submitted));
}

void Probe::on_operation_done(const PoolTiming& timing) noexcept {
  forget_oldest_if(timing);
  if (timing.submitted != no_stamp) task_lane_ = timing.lane;
  const Stamp started = timing.started.load(std::memory_order_relaxed);
  if (timing.submitted == no_stamp || started == no_stamp || timing.finished == no_stamp) return;
  const Nanos submitted = stats_.clock.to_nanos(timing.submitted);
  const PoolRun run{timing.site, timing.lane, stats_.clock.to_nanos(started),
                    stats_.clock.to_nanos(timing.finished)};
  PublishedStats::PerLane& lane = stats_.lanes[static_cast<std::size_t>(run.lane)];
  lane.waiting.record(run.start - submitted);
  lane.service.record(run.end - run.start);
  const auto type =
      run.lane == PoolLane::cpu ? TraceEvent::Type::cpu_job : TraceEvent::Type::file_job;
  stats_.recorder.record({type, Source::io, run.site, nullptr, run.start,
                          std::max(run.start, run.end), submitted, run.start - submitted,
                          task_thread_});
  if (run.start - submitted > threshold_)
    log_failure_of([&] { report_lane_wait(timing, run.start, false); });
  pool_runs_[pool_run_count_++ % pool_runs_.size()] = run;
}

void Probe::on_alarm(const AlarmTiming& timing) noexcept {
  PublishedStats::PerLane& lane = stats_.lanes[static_cast<std::size_t>(PoolLane::timers)];
  const Nanos late = (timing.woke - timing.deadline).count();
  lane.waiting.record(late);
  lane.service.record((timing.posted - timing.woke).count());
  stats_.recorder.record({TraceEvent::Type::timer_expiry, Source::timer, Site(), nullptr,
                          to_nanos(timing.woke), to_nanos(timing.posted), no_time, late,
                          timing.thread});
}

void Probe::set_label(std::string_view text) {
  constexpr std::size_t most = 4096;
  text = text.substr(0, longest_label);
  auto found = labels_.find(text);
  if (found == labels_.end()) {
    if (labels_.size() < most) found = labels_.emplace(text).first;
  }
  // A new label that does not fit in the table still ends the previous label.
  const std::string* label = found != labels_.end() ? &*found : nullptr;
  if (span_.activity >= Activity::asleep) return;
  if (span_.label != label) {
    const Nanos now = end_span(false);
    begin_span({span_.site, label, span_.source, span_.activity}, now);
  }
  if (const Work* work = core_.promises.running->work;
      work != nullptr && work->as_frame() != nullptr)
    stats_.chain.set(*work->as_frame());
}

}  // namespace tickloop::detail
