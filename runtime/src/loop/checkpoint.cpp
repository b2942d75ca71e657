#include "loop/checkpoint.hpp"

#include "monitor/probe.hpp"

namespace tickloop::detail {
namespace {

/// A list of rejections holds a handle to each; this takes it over.
Handle<State> pop_rejection(List<State>& rejections) noexcept {
  Handle<State> rejected(&rejections.pop_front());
  rejected->drop_handle();
  return rejected;
}

}  // namespace

void Checkpoint::drain() {
  std::size_t budget = budget_;
  unfinished_ = true;
  over_budget_ = false;
  do {
    // After a stage has used up the budget, the other goes first next time.
    if (stage_ == Stage::ticks) {
      const bool emptied = run_jobs(loop_.ticks, budget);
      stage_ = Stage::microtasks;
      if (!emptied) return;
    }
    if (stage_ == Stage::microtasks) {
      const bool emptied = run_jobs(loop_.microtasks, budget);
      stage_ = Stage::ticks;
      if (!emptied) return;
      if (!loop_.ticks.empty()) continue;
      if (!loop_.unhandled.empty() || !loop_.handled_late.empty()) [[unlikely]]
        begin_reports();
    }
    if (stage_ == Stage::reports) [[unlikely]] {
      report_batch();
      stage_ = Stage::ticks;
    } else if (!continuations_.empty()) [[unlikely]] {
      run_job(continuations_.pop_front());
    } else {
      unfinished_ = false;
    }
  } while (unfinished_);
}

inline bool Checkpoint::run_jobs(List<Job>& jobs, std::size_t& budget) {
  for (; !jobs.empty(); --budget) {
    if (budget == 0) [[unlikely]] {
      over_budget_ = true;
      ++cuts_;
      return false;
    }
    run_job(jobs.pop_front());
  }
  return true;
}

inline void Checkpoint::run_job(Job& job) {
  if (loop_.probe != nullptr) [[unlikely]]
    loop_.probe->begin_job(job.site, stage_ == Stage::ticks);
  try {
    job.run();
  } catch (...) {
    hooks_.report_error();
  }
}

void Checkpoint::begin_reports() {
  if (!rules_.phases) {
    queue_reports();
    return;
  }
  if (rules_.reports_whole_batch)
    loop_.unhandled.for_each([](State& state) { state.set_report(State::Report::certain); });
  reporting_.splice(loop_.unhandled);
  reporting_late_.splice(loop_.handled_late);
  stage_ = Stage::reports;
}

void Checkpoint::queue_reports() {
  while (!loop_.handled_late.empty()) {
    auto task = [this, reason = pop_rejection(loop_.handled_late)->reason()] {
      if (hooks_.rejection_handled) hooks_.rejection_handled(reason);
    };
    loop_.post(std::move(task), Site(), Admission::ignore_close);
  }
  while (!loop_.unhandled.empty()) {
    loop_.post([this] { make_queued_report(); }, Site(), Admission::ignore_close);
    queued_reports_.emplace_back(&loop_.unhandled.front());
    pop_rejection(loop_.unhandled);
  }
}

void Checkpoint::make_queued_report() {
  if (queued_reports_.empty()) return;
  const Handle<State> rejected = std::move(queued_reports_.front());
  queued_reports_.pop_front();
  if (rejected->handled()) return;
  // A handler that the hook itself attaches is not late.
  const OnExit mark([&] {
    if (!rejected->handled()) rejected->set_report(State::Report::made);
  });
  report(*rejected);
}

void Checkpoint::make_queued_reports() {
  for (std::size_t left = queued_reports_.size(); left > 0; --left) {
    try {
      make_queued_report();
    } catch (...) {
      hooks_.report_error();
    }
    run();
  }
}

void Checkpoint::report_batch() {
  while (!reporting_.empty() || !reporting_late_.empty()) {
    try {
      if (reporting_late_.empty()) {
        const Handle<State> rejected = pop_rejection(reporting_);
        if (!rejected->handled()) rejected->set_report(State::Report::made);
        report(*rejected);
      } else if (const Handle<State> late = pop_rejection(reporting_late_);
                 hooks_.rejection_handled) {
        hooks_.rejection_handled(late->reason());
      }
    } catch (...) {
      hooks_.report_error();
    }
  }
}

void Checkpoint::report(State& rejected) {
  if (!hooks_.unhandled_rejection) std::rethrow_exception(rejected.reason());
  hooks_.unhandled_rejection(rejected.reason());
}

bool Checkpoint::discard() noexcept {
  const bool had_work = has_work();
  stage_ = Stage::ticks;
  unfinished_ = over_budget_ = false;
  std::exchange(queued_reports_, {}).clear();
  while (!continuations_.empty()) continuations_.pop_front().drop();
  while (!loop_.ticks.empty()) loop_.ticks.pop_front().drop();
  while (!loop_.microtasks.empty()) loop_.microtasks.pop_front().drop();
  for (List<State>* list : {&loop_.unhandled, &loop_.handled_late, &reporting_, &reporting_late_}) {
    while (!list->empty()) pop_rejection(*list);
  }
  return had_work;
}

}  // namespace tickloop::detail
