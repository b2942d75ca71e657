// What a loop tells of its work, to a monitor for instance. An observer changes nothing in the
// loop. Loop thread only.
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
  /// When it was queued or set.
  Stamp stamp = no_stamp;
  /// `never` if it was ready from the start.
  TimePoint due = never;
  /// The thread that queued it, or 0 for the loop's own.
  std::int32_t thread = 0;
  /// For an idle callback: how long it was told that it may take.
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
  /// Where the jobs that its threads run now were started.
  virtual std::vector<Site> running_jobs() const = 0;
  /// The latest span in which the lane waited for a place in the program's own arena. Its end is
  /// `never` while it lasts.
  virtual std::pair<TimePoint, TimePoint> last_wait_for_arena() const noexcept = 0;

 protected:
  ~LaneView() = default;
};

/// The times of one job on the pool. The observer may keep it in a list while the job is out.
struct PoolTiming : Link {
  Site site;
  const LaneView* view = nullptr;
  /// The job that its thread ran just before, if there was one.
  Site preceded_by;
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

/// There are no end events: each call ends the previous activity.
class Observer {
 public:
  virtual void on_run(Site site) noexcept = 0;
  virtual void on_callback(const CallbackInfo& callback) noexcept = 0;
  virtual void on_microtask(Microtask& microtask, bool is_tick) noexcept = 0;
  /// For `asleep`, `application` and `housekeeping`.
  virtual void on_activity(Activity activity) noexcept = 0;

  /// Gives the stamp for a task that joins one of the loop's own queues.
  /// `ready_since` is `no_stamp` for now.
  virtual Stamp on_queued(Source source, Stamp ready_since) noexcept = 0;
  virtual void on_deadlines_changed() noexcept = 0;
  virtual void on_operation_begun(PoolTiming& timing) noexcept = 0;
  virtual void on_operation_done(const PoolTiming& timing) noexcept = 0;
  /// Only `submitted` and `started` may be read, since it is still out.
  virtual void on_operation_given_up(const PoolTiming& timing) noexcept = 0;
  /// The accept at `site` has had no descriptor for `waited`, and still has none.
  virtual void on_shortage(Site site, Duration waited) noexcept = 0;
  virtual void on_alarm(const AlarmTiming& timing) noexcept = 0;

  /// Called between two steps, where the user's code may do anything. Returns whether any was
  /// called.
  virtual bool deliver_reports() noexcept = 0;
  /// The loop may never run again, so the next `deliver_reports` must have them all.
  virtual void finish_reports() noexcept = 0;

 protected:
  ~Observer() = default;
};

}  // namespace tickloop::detail
