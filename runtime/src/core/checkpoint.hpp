// The checkpoint, which runs after a callback: `next_tick` callbacks, microtasks, and reports of
// unhandled rejections. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>

#include "core/rules.hpp"
#include "core/task_queues.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {

struct ErrorHooks {
  using Hook = std::function<void(std::exception_ptr)>;

  Hook error;
  Hook unhandled_rejection;
  Hook rejection_handled;

  /// Called after each call of `error`. May be null.
  void (*after_error)() = nullptr;

  /// Call inside a catch block. Passes the exception to `error`, or rethrows if that hook is unset.
  void report_error() const {
    if (!error) throw;
    const EnteredLocals no_values(Locals(nullptr));
    error(std::current_exception());
    if (after_error != nullptr) after_error();
  }
};

/// An exception can interrupt a checkpoint anywhere. The next checkpoint resumes at that point.
class Checkpoint {
 public:
  Checkpoint(PromiseContext& promises, const Agenda& agenda, TaskQueues& queues,
             const ErrorHooks& hooks, const Rules& rules) noexcept
      : promises_(promises), agenda_(agenda), queues_(queues), hooks_(hooks), rules_(rules) {}

  void run() {
    if (promises_.needs_checkpoint) [[unlikely]]
      drain();
  }

  /// Runs `microtask` when the checkpoint is over, followed by another checkpoint, before any task.
  void continue_with(Microtask& microtask) noexcept {
    continuations_.push_back(microtask);
    promises_.request_checkpoint();
  }

  /// Runs the library's own continuations now, such as the flush of a stream. The rest stay queued.
  void run_own_steps() noexcept {
    List<Microtask> left;
    left.splice(continuations_);
    while (!left.empty()) {
      Microtask& step = left.pop_front();
      const bool is_own = step.listed_as() == nullptr && step.as_work() == nullptr;
      is_own ? step.run() : continuations_.push_back(step);
    }
  }

  /// Whether the last checkpoint left work behind because its budget ran out.
  bool over_budget() const noexcept { return over_budget_; }

  /// Under Node, when a callback or a tick throws and the error hook handles the exception, the
  /// rest of the checkpoint is deferred to the next checkpoint.
  void interrupt() noexcept {
    interrupted_ = rules_.phases && hooks_.error && promises_.needs_checkpoint;
  }
  bool interrupted() const noexcept { return interrupted_; }

  /// Whether a rejection waits in a task to be reported.
  bool reports_queued() const noexcept { return !queued_reports_.empty(); }
  /// Reports the queued rejections now, for a loop that may never run again.
  void make_queued_reports() {
    for (std::size_t left = queued_reports_.size(); left > 0; --left) {
      try {
        make_queued_report();
      } catch (...) {
        hooks_.report_error();
      }
      run();
    }
  }

  /// For the browser profile, which reports each late handler in a separate task.
  void queue_late_reports() {
    while (!promises_.handled_late.empty()) {
      auto task = [this, reason = pop_rejection(promises_.handled_late)->reason()] {
        if (hooks_.rejection_handled) hooks_.rejection_handled(reason);
      };
      queues_.add(Source::posted, TaskInit(std::move(task)), Site());
    }
  }

  /// How often the budget has run out.
  std::uint64_t cuts() const noexcept { return cuts_; }

  /// Drops all queued work, and returns whether there was any.
  bool discard() noexcept {
    const bool had_work = std::exchange(promises_.needs_checkpoint, false);
    stage_ = Stage::ticks;
    over_budget_ = interrupted_ = false;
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

 private:
  enum class Stage : std::uint8_t { ticks, microtasks, reports };

  /// A list of rejections holds a handle to each promise. The caller takes over that handle.
  static Handle<PromiseState> pop_rejection(List<PromiseState>& rejections) noexcept {
    Handle<PromiseState> rejected(&rejections.pop_front());
    rejected->drop_handle();
    return rejected;
  }

  [[gnu::noinline]] void drain() {
    std::size_t budget = rules_.checkpoint_budget;
    over_budget_ = interrupted_ = false;
    // Coroutines still in `starting` have suspended in an awaiter from outside the library.
    while (!promises_.starting.empty()) promises_.starting.pop_front();
    while (true) {
      // After a stage has used up the budget, the other goes first next time.
      if (stage_ == Stage::ticks) {
        const bool emptied = run_all(promises_.ticks, budget);
        if (interrupted_) return;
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
        promises_.cancellations_left = cancellations_per_task;
        return;
      }
    }
  }

  bool run_all(List<Microtask>& microtasks, std::size_t& budget) {
    for (; !microtasks.empty(); --budget) {
      if (budget == 0) [[unlikely]] {
        over_budget_ = true;
        ++cuts_;
        return false;
      }
      if (!run_one(microtasks.pop_front(), stage_ == Stage::ticks) && interrupted_) [[unlikely]]
        return false;
    }
    return true;
  }

  /// Returns false if the microtask threw.
  bool run_one(Microtask& microtask, bool is_tick = false) {
    if (agenda_.observer != nullptr) [[unlikely]]
      agenda_.observer->on_microtask(microtask, is_tick);
    try {
      microtask.run();
      return true;
    } catch (...) {
      if (is_tick) interrupt();
      hooks_.report_error();
      return false;
    }
  }

  void begin_reports() {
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

  void queue_reports() {
    queue_late_reports();
    if (promises_.unhandled.empty()) return;
    const std::uint64_t batch = ++batches_;
    queues_.add(Source::posted, TaskInit([this, batch] { report_from(batch); }), Site());
    while (!promises_.unhandled.empty()) {
      queued_reports_.emplace_back(batch, &promises_.unhandled.front());
      pop_rejection(promises_.unhandled);
    }
  }

  /// The reports of one checkpoint share a task, with a checkpoint after each.
  void report_from(std::uint64_t batch) {
    if (queued_reports_.empty() || queued_reports_.front().first > batch) return;
    if (queued_reports_.size() > 1) {
      const auto next = [this, batch] { report_from(batch); };
      continue_with(*new CallableMicrotask<decltype(next)>(Site(), next));
    }
    make_queued_report();
  }

  void make_queued_report() {
    if (queued_reports_.empty()) return;
    const Handle<PromiseState> rejected = std::move(queued_reports_.front().second);
    queued_reports_.pop_front();
    if (rejected->handled()) return;
    // A handler that the hook itself attaches is not late.
    const OnExit mark([&] {
      if (!rejected->handled()) rejected->set_report(PromiseState::Report::made);
    });
    report(*rejected);
  }

  void report_batch() {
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

  void report(PromiseState& rejected) {
    if (hooks_.unhandled_rejection) return hooks_.unhandled_rejection(rejected.reason());
    // The exception that leaves `run()` does not carry its origin, so print the origin here.
    if (!hooks_.error && promises_.owners->print_origin != nullptr)
      promises_.owners->print_origin(rejected.reason());
    std::rethrow_exception(rejected.reason());
  }

  PromiseContext& promises_;
  const Agenda& agenda_;
  TaskQueues& queues_;
  const ErrorHooks& hooks_;
  const Rules& rules_;
  Stage stage_ = Stage::ticks;
  bool over_budget_ = false;
  bool interrupted_ = false;
  List<Microtask> continuations_;
  /// The rejections that Node is reporting now.
  List<PromiseState> reporting_;
  List<PromiseState> reporting_late_;
  /// The browser profile's rejections that wait to be reported, each with its task's batch number.
  std::list<std::pair<std::uint64_t, Handle<PromiseState>>> queued_reports_;
  std::uint64_t batches_ = 0;
  std::uint64_t cuts_ = 0;
};

}  // namespace tickloop::detail
