#include "monitor/probe.hpp"

#include "loop/engine.hpp"

namespace tickloop::detail {

Probe::Probe(Engine& engine, MonitorOptions options)
    : loop_(engine),
      board_(engine.mailbox, engine.clock.simulated(), std::move(options)),
      ledger_(board_.began, board_.options.threshold.count(),
              engine.clock.simulated() ? nullptr : &board_.usage),
      threshold_(board_.options.threshold.count()),
      span_start_(board_.began),
      task_start_(board_.began),
      frames_before_(engine.frames.counts()) {
  constexpr std::size_t pool_history = 4096;
  pool_runs_.resize(pool_history);
  if (engine.running) begin_span({.activity = Activity::housekeeping}, span_start_);
  watchdog_.emplace(board_);
  attach(engine, Site(), false);
  engine.probe = this;
  engine.mailbox->stamper.turn_on(engine.clock.simulated());
  show_all();
}

void Probe::show_all() noexcept {
  for (std::size_t index = 0; index < source_count; ++index) show_queue(static_cast<Source>(index));
  deadlines_changed();
}

void Probe::end_with_loop() noexcept {
  if (engine() == nullptr) return;
  board_.ended.set(board_.now());
  watchdog_.reset();
  loop_.mailbox->stamper.turn_off();
  loop_.probe = nullptr;
  detach();
}

void Probe::close() noexcept {
  const bool between_runs = engine() != nullptr && !loop_.running;
  end_with_loop();
  while (between_runs && has_reports() && board_.reporter.deliver_first(undelivered_)) {
  }
}

inline Nanos Probe::read_clock() noexcept {
  Nanos now = board_.clock.to_nanos(board_.mailbox->stamper.stamp());
  if (ledger_.epoch_is_over(now) || now < span_start_) [[unlikely]] {
    board_.clock.calibrate();
    now = std::max(board_.now(), span_start_);
  }
  return now;
}

inline void Probe::begin_span(const Account& account, Nanos now) noexcept {
  span_ = account;
  span_start_ = now;
  board_.activity.set(account.activity);
  board_.site.set(account.site);
  board_.source.set(account.source);
  board_.label.store(account.label, std::memory_order_release);  // Partner: `Board::current`.
}

[[gnu::always_inline]] inline Nanos Probe::end_span() noexcept {
  const Nanos now = read_clock();
  const Nanos time = now - span_start_;
  const bool is_task = in_callback_;
  if (is_task) end_callback(now);
  const bool is_job = !is_task && span_.activity < Activity::asleep;

  if (time >= ledger_.epoch_length()) [[unlikely]] {
    if (is_job)
      board_.recorder.record(
          {TraceEvent::Type::microtask, span_.source, span_.site, span_.label, span_start_, now});
    ledger_.add_long(span_, span_start_, now);
    epoch_ended_ = true;
    return now;
  }
  // A task answers for the first few microtasks of its checkpoint.
  const bool part_of_task =
      is_job && span_.activity == Activity::callback && task_.activity == Activity::callback;
  ledger_.add(part_of_task ? task_ : span_, time, part_of_task ? 0 : 1);
  if (ledger_.epoch_is_over(now)) [[unlikely]] {
    ledger_.end_epoch(now);
    epoch_ended_ = true;
  }
  return now;
}

inline void Probe::end_callback(Nanos now) noexcept {
  in_callback_ = false;
  // A task in the posted queue may turn out to be a timer or an immediate, or to have been cleared.
  span_.source = loop_.source;
  task_ = span_;
  if (span_.source == Source::script) task_ready_ = no_time;
  Board::PerSource& stats = board_[span_.source];
  const Nanos lag = task_ready_ == no_time ? 0 : std::max<Nanos>(span_start_ - task_ready_, 0);
  if (task_ready_ != no_time) stats.lag.record(lag);
  stats.run_time.record(now - span_start_);
  board_.recorder.record({TraceEvent::Type::task, span_.source, span_.site, span_.label,
                          span_start_, now, task_queued_, lag, 0, task_thread_});
}

void Probe::end_checkpoint(Nanos now) noexcept {
  board_.checkpoint_time.record(now - checkpoint_start_);
  board_.checkpoint_jobs.record(static_cast<std::int64_t>(jobs_));
  board_.recorder.record({TraceEvent::Type::checkpoint, span_.source, span_.site, nullptr,
                          checkpoint_start_, now, no_time, static_cast<std::int64_t>(jobs_)});
  board_.jobs_in_checkpoint.set(jobs_ = 0);
}

[[gnu::always_inline]] inline Nanos Probe::end_task() noexcept {
  const bool rested = span_.activity == Activity::asleep || span_.activity == Activity::host;
  Nanos now = end_span();
  if (jobs_ != 0) end_checkpoint(now);
  if (rested) board_.time_not_running.add(now - span_start_);
  if (epoch_ended_ || (task_ready_ != no_time && task_start_ - task_ready_ > threshold_))
      [[unlikely]]
    now = diagnose(now);
  task_ready_ = no_time;
  task_start_ = now;
  board_.task_start.set(now);
  board_.task_serial.add(1);
  return now;
}

void Probe::begin_task(Source source, Site site, Stamp queued, TimePoint due,
                       std::int32_t thread) noexcept {
  begin_span({site, nullptr, source, Activity::callback}, end_task());
  in_callback_ = true;
  task_queued_ = queued == no_stamp ? no_time : board_.clock.to_nanos(queued);
  // A timer is not late for the time before it was set, or before there was a monitor.
  task_ready_ = due == never ? task_queued_ : std::max({to_nanos(due), task_queued_, board_.began});
  task_thread_ = thread;
  if (due == never) {
    show_queue(source);
  } else {
    deadlines_changed();
  }
}

void Probe::begin_job(Site site, bool is_tick) noexcept {
  const Nanos now = end_span();
  if (jobs_++ == 0) checkpoint_start_ = now;
  board_.jobs_in_checkpoint.set(jobs_);
  const Activity chain = is_tick ? Activity::tick_chain : Activity::microtask_chain;
  // A job without a site carries on the work of the one before.
  begin_span({site.line() != 0 ? site : span_.site, nullptr, loop_.source,
              jobs_ > shortest_chain ? chain : Activity::callback},
             now);
}

void Probe::begin_other(Activity activity) noexcept {
  const bool was_asleep = span_.activity == Activity::asleep;
  const Nanos now = end_task();
  task_ = {.site = activity == Activity::host ? run_site_ : Site(), .activity = activity};
  begin_span(task_, now);
  deadlines_changed();
  if (was_asleep) watchdog_->loop_woke();
}

void Probe::enter_run(Site site) noexcept {
  span_.site = run_site_ = site;
  begin_other(Activity::housekeeping);
}

Stamp Probe::queued(Source source) noexcept {
  const Stamp stamp = board_.mailbox->stamper.stamp();
  Board::PerSource& stats = board_[source];
  if (stats.depth.get() == 0) stats.oldest.set(stamp);
  stats.depth.add(1);
  return stamp;
}

Stamp stamp_for(Probe& probe, Source source) noexcept { return probe.queued(source); }

inline void Probe::show_queue(Source source) noexcept {
  const TaskQueue& local = loop_.queue(source);
  const Task* oldest = loop_.peek(source);
  board_[source].depth.set(local.size());
  board_[source].oldest.set(oldest != nullptr ? oldest->stamp : no_stamp);
}

void Probe::deadlines_changed() noexcept {
  // What is unreferenced does not oblige the host to step the loop.
  const bool obliged = loop_.running || loop_.table.any_referenced() || loop_.referenced_holds != 0;
  board_.timer_due.set(obliged ? loop_.timers.oldest_due() : never);
  board_.frame_due.set(obliged ? loop_.frames.due() : never);
  board_[Source::timer].depth.set(loop_.timers.count());
  const FrameCounts& frames = loop_.frames.counts();
  board_.frames_rendered.set(frames.rendered - frames_before_.rendered);
  board_.frames_late.set(frames.late - frames_before_.late);
  board_.frames_dropped.set(frames.dropped - frames_before_.dropped);
}

void Probe::operation_done(const Operation& operation) noexcept {
  const Operation::Timing& timing = operation.timing;
  const Stamp started = timing.started.load(std::memory_order_relaxed);
  if (timing.submitted == no_stamp || started == no_stamp || timing.finished == no_stamp) return;
  const Nanos submitted = board_.clock.to_nanos(timing.submitted);
  const PoolRun run{operation.site(), timing.lane, board_.clock.to_nanos(started),
                    board_.clock.to_nanos(timing.finished)};
  Board::PerLane& lane = board_.lanes[static_cast<std::size_t>(run.lane)];
  lane.waiting.record(run.start - submitted);
  lane.service.record(run.end - run.start);
  const auto type =
      run.lane == PoolLane::cpu ? TraceEvent::Type::cpu_job : TraceEvent::Type::file_job;
  board_.recorder.record({type, Source::io, run.site, nullptr, run.start,
                          std::max(run.start, run.end), submitted, run.start - submitted,
                          task_thread_});
  if (run.start - submitted > threshold_) shielded([&] { report_lane_wait(run, submitted); });
  pool_runs_[pool_run_count_++ % pool_runs_.size()] = run;
}

void Probe::timer_lane_rang(const Expiry& expiry) noexcept {
  Board::PerLane& lane = board_.lanes[static_cast<std::size_t>(PoolLane::timers)];
  const Nanos late = (expiry.woke - expiry.deadline).count();
  lane.waiting.record(late);
  lane.service.record((expiry.posted - expiry.woke).count());
  board_.recorder.record({TraceEvent::Type::timer_expiry, Source::timer, Site(), nullptr,
                          to_nanos(expiry.woke), to_nanos(expiry.posted), no_time, late,
                          expiry.thread});
}

void Probe::set_label(std::string_view text) {
  constexpr std::size_t longest = 100;
  constexpr std::size_t most = 4096;
  text = text.substr(0, longest);
  auto found = labels_.find(text);
  if (found == labels_.end()) {
    if (labels_.size() == most) return;
    found = labels_.emplace(text).first;
  }
  span_.label = &*found;
  board_.label.store(span_.label, std::memory_order_release);  // Partner: `Board::current`.
}

}  // namespace tickloop::detail
