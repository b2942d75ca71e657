// The interface through which a loop reports its work, to a monitor for instance. An observer
// changes nothing in the loop. Loop thread only.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "tickloop/detail/promise/task.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

/// A callback that is about to run.
struct CallbackInfo {
  Source source;
  Site site;
  /// When the callback was queued or set.
  Stamp stamp = no_stamp;
  /// `never` if the callback was ready as soon as it was queued.
  TimePoint due = never;
  /// The thread that queued the callback, or 0 for the loop thread.
  std::int32_t thread = 0;
  /// For an idle callback: the time until its deadline.
  Duration granted{};
};

/// What the loop's thread is doing.
enum class Activity : std::uint8_t {
  callback,
  microtask_chain,
  tick_chain,
  asleep,
  application,   ///< The code around `run`.
  housekeeping,  ///< The loop's own work, for which nobody is blamed.
};

/// A lane of the pool, which other loops may use too.
class LaneView {
 public:
  /// Returns the sites that submitted the jobs now running in the lane.
  virtual std::vector<Site> running_jobs() const = 0;
  /// Returns the start and end of the lane's latest wait for a slot in the application's arena. The
  /// end is `never` while the wait lasts.
  virtual std::pair<TimePoint, TimePoint> last_wait_for_arena() const noexcept = 0;

 protected:
  ~LaneView() = default;
};

/// The times of one job on the pool. The observer may keep this in a list while the job is pending.
struct PoolTiming : Link {
  Site site;
  const LaneView* view = nullptr;
  /// The site of the job that the same thread ran just before, if any.
  Site preceded_by;
  PoolLane lane = PoolLane::timers;
  Stamp submitted = no_stamp;
  /// The loop may read this while the job is pending.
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

/// There are no end events: each call ends the previous activity.
class Observer {
 public:
  virtual void on_run(Site site) noexcept = 0;
  virtual void on_callback(const CallbackInfo& callback) noexcept = 0;
  virtual void on_microtask(Microtask& microtask, bool is_tick) noexcept = 0;
  /// For `asleep`, `application` and `housekeeping`.
  virtual void on_activity(Activity activity) noexcept = 0;

  /// Returns the stamp for a task that is added to one of the loop's local queues. A `ready_since`
  /// of `no_stamp` means the current time.
  virtual Stamp on_queued(Source source, Stamp ready_since) noexcept = 0;
  virtual void on_deadlines_changed() noexcept = 0;
  virtual void on_operation_begun(PoolTiming& timing) noexcept = 0;
  virtual void on_operation_done(const PoolTiming& timing) noexcept = 0;
  /// Only `submitted` and `started` may be read, since another thread still has the job.
  virtual void on_operation_given_up(const PoolTiming& timing) noexcept = 0;
  /// The accept at `site` has waited for a free descriptor for `waited`, and is still waiting.
  virtual void on_shortage(Site site, Duration waited) noexcept = 0;
  virtual void on_alarm(const AlarmTiming& timing) noexcept = 0;

  /// Called between callbacks, where user code may safely run. Returns whether it called any user
  /// code.
  virtual bool deliver_reports() noexcept = 0;
  /// The loop may never run again, so the next `deliver_reports` must deliver every report.
  virtual void finish_reports() noexcept = 0;

 protected:
  ~Observer() = default;
};

}  // namespace tickloop::detail
