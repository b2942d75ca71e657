// What a loop tells of its work, to a monitor for instance. An observer changes nothing in the
// loop. Loop thread only.
#pragma once

#include <atomic>
#include <cstdint>

#include "tickloop/detail/promise/task.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

/// A callback that is about to run.
struct CallbackInfo {
  Source source;
  Site site;
  /// When it was queued or set.
  Stamp stamp = no_stamp;
  /// `never` if it was ready from the start.
  TimePoint due = never;
  /// The thread that queued it, or 0 for the loop's own.
  std::int32_t thread = 0;
};

/// What the loop's thread is doing.
enum class Activity : std::uint8_t {
  callback,
  microtask_chain,
  tick_chain,
  asleep,
  host,          ///< The code around `run`.
  housekeeping,  ///< The loop's own work, for which nobody is blamed.
};

/// The times of one job on the pool.
struct PoolTiming {
  PoolLane lane = PoolLane::timers;
  Stamp submitted = no_stamp;
  /// The loop may read this while the job is out.
  std::atomic<Stamp> started{no_stamp};
  Stamp finished = no_stamp;
};

/// The times of one wait of the pool's timer lane.
struct AlarmTiming {
  TimePoint deadline;
  TimePoint woke;
  TimePoint posted;
  std::int32_t thread;
};

/// Whatever begins ends what came before it.
class Observer {
 public:
  virtual void on_run(Site site) noexcept = 0;
  virtual void on_callback(const CallbackInfo& callback) noexcept = 0;
  virtual void on_microtask(Site site, bool is_tick) noexcept = 0;
  /// For `asleep`, `host` and `housekeeping`.
  virtual void on_activity(Activity activity) noexcept = 0;

  /// Gives the stamp for a task that joins one of the loop's own queues.
  virtual Stamp on_queued(Source source) noexcept = 0;
  virtual void on_deadlines_changed() noexcept = 0;
  virtual void on_operation_done(Site site, const PoolTiming& timing) noexcept = 0;
  virtual void on_alarm(const AlarmTiming& timing) noexcept = 0;

  /// Called between two steps, where the user's code may do anything. Says whether any was called.
  virtual bool deliver_reports() noexcept = 0;

 protected:
  ~Observer() = default;
};

}  // namespace tickloop::detail
