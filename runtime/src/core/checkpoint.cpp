#include "core/checkpoint.hpp"

namespace tickloop::detail {
namespace {

/// A list of rejections holds a handle to each; this takes it over.
Handle<PromiseState> pop_rejection(List<PromiseState>& rejections) noexcept {
  Handle<PromiseState> rejected(&rejections.pop_front());
  rejected->drop_handle();
  return rejected;
}

}  // namespace

[[gnu::noinline]] void Checkpoint::drain() {
  std::size_t budget = rules_.checkpoint_budget;
  over_budget_ = false;
  while (true) {
    // After a stage has used up the budget, the other goes first next time.
    if (stage_ == Stage::ticks) {
      const bool emptied = run_all(promises_.ticks, budget);
      stage_ = Stage::microtasks;
      if (!emptied) return;
    }
    if (stage_ == Stage::microtasks) {
      const bool emptied = run_all(promises_.microtasks, budget);
      stage_ = Stage::ticks;
      if (!emptied) return;
      if (!promises_.ticks.empty()) continue;
      if (!promises_.unhandled.empty() || !promises_.handled_late.empty()) [[unlikely]]
        begin_reports();
    }
    if (stage_ == Stage::reports) [[unlikely]] {
      report_batch();
      stage_ = Stage::ticks;
    } else if (!continuations_.empty()) [[unlikely]] {
      run_one(continuations_.pop_front());
    } else {
      promises_.needs_checkpoint = false;
      return;
    }
  }
}

inline bool Checkpoint::run_all(List<Microtask>& microtasks, std::size_t& budget) {
  for (; !microtasks.empty(); --budget) {
    if (budget == 0) [[unlikely]] {
      over_budget_ = true;
      ++cuts_;
      return false;
    }
    run_one(microtasks.pop_front());
  }
  return true;
}

inline void Checkpoint::run_one(Microtask& microtask) {
  if (agenda_.observer != nullptr) [[unlikely]]
    agenda_.observer->on_microtask(microtask.site, stage_ == Stage::ticks);
  try {
    microtask.run();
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
    promises_.unhandled.for_each(
        [](PromiseState& state) { state.set_report(PromiseState::Report::certain); });
  reporting_.splice(promises_.unhandled);
  reporting_late_.splice(promises_.handled_late);
  stage_ = Stage::reports;
}

void Checkpoint::queue_reports() {
  while (!promises_.handled_late.empty()) {
    auto task = [this, reason = pop_rejection(promises_.handled_late)->reason()] {
      if (hooks_.rejection_handled) hooks_.rejection_handled(reason);
    };
    queues_.post(TaskInit(std::move(task)), Site());
  }
  while (!promises_.unhandled.empty()) {
    queues_.post(TaskInit([this] { make_queued_report(); }), Site());
    queued_reports_.emplace_back(&promises_.unhandled.front());
    pop_rejection(promises_.unhandled);
  }
}

void Checkpoint::make_queued_report() {
  if (queued_reports_.empty()) return;
  const Handle<PromiseState> rejected = std::move(queued_reports_.front());
  queued_reports_.pop_front();
  if (rejected->handled()) return;
  // A handler that the hook itself attaches is not late.
  const OnExit mark([&] {
    if (!rejected->handled()) rejected->set_report(PromiseState::Report::made);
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
        const Handle<PromiseState> rejected = pop_rejection(reporting_);
        if (!rejected->handled()) rejected->set_report(PromiseState::Report::made);
        report(*rejected);
      } else if (const Handle<PromiseState> late = pop_rejection(reporting_late_);
                 hooks_.rejection_handled) {
        hooks_.rejection_handled(late->reason());
      }
    } catch (...) {
      hooks_.report_error();
    }
  }
}

void Checkpoint::report(PromiseState& rejected) {
  if (!hooks_.unhandled_rejection) std::rethrow_exception(rejected.reason());
  hooks_.unhandled_rejection(rejected.reason());
}

bool Checkpoint::discard() noexcept {
  const bool had_work = std::exchange(promises_.needs_checkpoint, false);
  stage_ = Stage::ticks;
  over_budget_ = false;
  std::exchange(queued_reports_, {}).clear();
  while (!continuations_.empty()) continuations_.pop_front().drop();
  while (!promises_.ticks.empty()) promises_.ticks.pop_front().drop();
  while (!promises_.microtasks.empty()) promises_.microtasks.pop_front().drop();
  for (List<PromiseState>* list :
       {&promises_.unhandled, &promises_.handled_late, &reporting_, &reporting_late_}) {
    while (!list->empty()) pop_rejection(*list);
  }
  return had_work;
}

}  // namespace tickloop::detail
