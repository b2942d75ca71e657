// What follows a callback: `next_tick` callbacks, microtasks, and reports of unhandled rejections.
// Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>

#include "loop/rules.hpp"
#include "tickloop/detail/queues.hpp"

namespace tickloop::detail {

struct Hooks {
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
  Checkpoint(Queues& loop, const Hooks& hooks, Rules rules, std::size_t budget) noexcept
      : loop_(loop), hooks_(hooks), rules_(rules), budget_(budget) {}

  [[nodiscard]] bool has_work() const noexcept {
    return !loop_.microtasks.empty() || !loop_.ticks.empty() || !loop_.unhandled.empty() ||
           unfinished_;
  }

  void run() {
    if (has_work()) drain();
  }

  /// Runs `job` when the checkpoint is over, followed by another checkpoint, before any task.
  void continue_with(Job& job) noexcept {
    continuations_.push_back(job);
    unfinished_ = true;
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
  bool run_jobs(List<Job>& jobs, std::size_t& budget);
  void run_job(Job& job);
  void begin_reports();
  void queue_reports();
  void make_queued_report();
  void report_batch();
  void report(State& rejected);

  Queues& loop_;
  const Hooks& hooks_;
  Rules rules_;
  std::size_t budget_;
  Stage stage_ = Stage::ticks;
  bool unfinished_ = false;
  bool over_budget_ = false;
  List<Job> continuations_;
  /// The rejections that Node is reporting now.
  List<State> reporting_;
  List<State> reporting_late_;
  /// A browser's rejections for which a task has been posted.
  std::list<Handle<State>> queued_reports_;
  std::uint64_t cuts_ = 0;
};

}  // namespace tickloop::detail
