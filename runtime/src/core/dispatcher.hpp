// The one path by which a callback runs. Loop thread only.
#pragma once

#include <cstdint>

#include "core/checkpoint.hpp"
#include "core/replay.hpp"
#include "core/task_queues.hpp"

namespace tickloop::detail {

class Dispatcher {
 public:
  Dispatcher(PromiseContext& promises, const Agenda& agenda, TaskQueues& queues, const Rules& rules,
             Replay& replay) noexcept
      : checkpoint(promises, agenda, queues, hooks, rules),
        promises_(promises),
        agenda_(agenda),
        queues_(queues),
        replay_(replay.clock.simulated() ? &replay : nullptr) {}

  /// Calls `callback`. The turn decides when to run the checkpoint that follows.
  template <class F>
  [[gnu::always_inline]] void run(const CallbackInfo& info, const F& callback) {
    if (is_traced()) trace(info);
    call(info.source, callback);
  }

  /// Like `run`, for the next task of `from`, which must have a task.
  [[gnu::always_inline]] void run_task(Source from) {
    Task& task = is_traced() ? take_and_trace(from) : queues_.take(from);
    call(from, [&task] { task.run(); });
  }

  /// Called between callbacks. Lets the observer call its report hook, and returns whether it did.
  bool deliver_reports() {
    if (agenda_.observer == nullptr) [[likely]]
      return false;
    if (!agenda_.observer->deliver_reports()) return false;
    checkpoint.run();
    return true;
  }

  void set_activity(Activity activity) const noexcept {
    promises_.recent_time.expire();
    if (agenda_.observer != nullptr) agenda_.observer->on_activity(activity);
  }

  /// Grows with each callback, and with each checkpoint that its budget cut short.
  std::uint64_t progress() const noexcept { return callbacks_run_ + checkpoint.cuts(); }
  /// How many callbacks have thrown.
  std::uint64_t exceptions() const noexcept { return exceptions_; }

  ErrorHooks hooks;
  Checkpoint checkpoint;
  /// The source of the running callback, or of the callback whose checkpoint is running.
  Source source = Source::script;
  /// Whether the thread is inside one of the calls that run the loop.
  bool running = false;

 private:
  bool is_traced() const noexcept { return agenda_.observer != nullptr || replay_ != nullptr; }

  template <class F>
  [[gnu::always_inline]] void call(Source from, const F& callback) {
    source = from;
    ++callbacks_run_;
    try {
      callback();
    } catch (...) {
      ++exceptions_;
      checkpoint.interrupt();
      hooks.report_error();
    }
  }

  [[gnu::noinline, gnu::cold]] Task& take_and_trace(Source from) noexcept {
    const std::int32_t thread = queues_.next_thread(from);
    const Stamp stamp = queues_.peek(from).stamp;
    Task& task = queues_.take(from);
    trace({from, task.site, stamp, never, thread});
    return task;
  }

  [[gnu::noinline]] void trace(const CallbackInfo& info) noexcept {
    if (agenda_.observer != nullptr) agenda_.observer->on_callback(info);
    if (replay_ == nullptr) return;
    const auto time = static_cast<std::uint64_t>(replay_->clock.now().time_since_epoch().count());
    replay_->digest.add(time * source_count + static_cast<std::uint64_t>(info.source));
    replay_->last_site = info.site;
    replay_->record("loop", [&] {
      return std::string(to_string(info.source)) + " task from " + to_string(info.site);
    });
  }

  PromiseContext& promises_;
  const Agenda& agenda_;
  TaskQueues& queues_;
  /// Null on the steady clock.
  Replay* replay_;
  std::uint64_t callbacks_run_ = 0;
  std::uint64_t exceptions_ = 0;
};

}  // namespace tickloop::detail
