// What follows a callback: `next_tick` callbacks, microtasks, and reports of unhandled rejections.
// Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>

#include "core/rules.hpp"
#include "core/task_queues.hpp"

namespace tickloop::detail {

struct ErrorHooks {
  using Hook = std::function<void(std::exception_ptr)>;

  Hook error;
  Hook unhandled_rejection;
  Hook rejection_handled;

  /// Inside a catch block: gives the exception to the hook, or lets it go on.
  void report_error() const {
    if (!error) throw;
    error(std::current_exception());
  }
};

/// An exception can end a checkpoint anywhere. The next one goes on from that very place.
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

  /// Whether the last checkpoint left work behind because its budget ran out.
  [[nodiscard]] bool over_budget() const noexcept { return over_budget_; }

  /// Whether a rejection waits in a task to be reported.
  [[nodiscard]] bool reports_queued() const noexcept { return !queued_reports_.empty(); }
  /// Makes those reports now, for a loop that may never run again.
  void make_queued_reports();
  /// How often the budget has run out.
  [[nodiscard]] std::uint64_t cuts() const noexcept { return cuts_; }

  /// Drops all that waits, and says whether there was anything.
  bool discard() noexcept;

 private:
  enum class Stage : std::uint8_t { ticks, microtasks, reports };

  void drain();
  bool run_all(List<Microtask>& microtasks, std::size_t& budget);
  void run_one(Microtask& microtask);
  void begin_reports();
  void queue_reports();
  void make_queued_report();
  void report_batch();
  void report(PromiseState& rejected);

  PromiseContext& promises_;
  const Agenda& agenda_;
  TaskQueues& queues_;
  const ErrorHooks& hooks_;
  const Rules& rules_;
  Stage stage_ = Stage::ticks;
  bool over_budget_ = false;
  List<Microtask> continuations_;
  /// The rejections that Node is reporting now.
  List<PromiseState> reporting_;
  List<PromiseState> reporting_late_;
  /// A browser's rejections for which a task has been posted.
  std::list<Handle<PromiseState>> queued_reports_;
  std::uint64_t cuts_ = 0;
};

}  // namespace tickloop::detail
