// Native and JavaScript timers: when each is due, and in what order due ones run. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <unordered_map>

#include "core/callback_task.hpp"
#include "core/core.hpp"
#include "timers/timer_wheel.hpp"

namespace tickloop::detail {

/// Due timers run in batches: `collect` takes all that are due, and `run_next` works through them.
class Timers final : CallbackTask::Runner {
 public:
  /// The deadline that the agenda is given for a timer that is set for `never`.
  static constexpr TimePoint end_of_time = never - Duration(1);

  explicit Timers(Core& core) noexcept
      : core_(core),
        table_(core.callbacks),
        clock_(core.clock),
        rules_(core.rules),
        wheel_(core.promises.heap, table_) {}

  TimerId start_at(TaskInit task, TimePoint deadline, Site site, Kind kind = Kind::native);
  TimerId start_after(TaskInit task, Duration delay, Site site) {
    return start_at(task, later(clock_.now(), delay), site);
  }
  TimerId start_every(TaskInit task, Duration period, Missed missed, Site site);
  TimerId start_timeout(TaskInit task, Milliseconds delay, bool repeats, Site site);
  /// Returns whether `id` was a timer that had yet to run.
  bool clear(CallbackId id) noexcept;

  /// Starts the delay of a live JavaScript timer again.
  void refresh(TimerId id);
  /// Node 10 takes a timer out of its list when the timer is unreferenced.
  void note_unreferenced(CallbackId id);

  std::size_t count() const noexcept { return count_; }
  /// The earliest deadline of a timer that waits, in the batch or in the wheel.
  TimePoint oldest_due() const noexcept {
    const bool batch_has_more = due_.size() > 1 || list_ != TimerId{};
    return std::min(batch_has_more ? batch_earliest_ : never, wheel_.earliest());
  }

  /// Starts a batch if any timer is due and the last batch is over, and returns whether it did.
  bool collect(TimePoint now) {
    if (wheel_.earliest() > now || in_batch()) return false;
    begin_batch(now);
    return true;
  }
  bool in_batch() const noexcept { return !due_.empty() || list_ != TimerId{}; }
  /// Whether the batch has another timer.
  bool has_next() { return in_batch() && find_next(); }
  // Call these two only after `has_next` has returned true.
  bool next_runs_alone() const noexcept {
    return list_ == TimerId{} && table_.runs_alone(due_.front().id);
  }
  void run_next();
  /// Called after every timer has been cleared.
  void discard_batch() noexcept;
  /// Whether the list of the timer that just ran has another that is due.
  bool list_continues();

 private:
  using Lists =
      std::unordered_map<Duration::rep, std::uint32_t, std::hash<Duration::rep>, std::equal_to<>,
                         HeapAllocator<std::pair<const Duration::rep, std::uint32_t>>>;

  template <class F>
  TimerId start(TaskInit task, Site site, Kind kind, const F& arm);
  void update_agenda() noexcept {
    core_.agenda.set_ready(Source::timer, in_batch());
    core_.agenda.set_deadline(Source::timer,
                              wheel_.empty() ? never : std::min(wheel_.earliest(), end_of_time));
  }
  void begin_batch(TimePoint now);
  TimerEntry next() const noexcept;
  bool find_next();
  void run(TimerId id);
  void pop_due() noexcept;
  void set_again(TimerId id);
  void repeat(TimerId id, Schedule& timer);
  void repeat_in_node(TimerId id);
  void repeat_in_node10(TimerId id, TimePoint start);
  /// Moves a timer of Node to the end of its list, unless it has been cleared.
  void relist(TimerId id, TimePoint start);
  void run_timeout(TimerId id);
  void run_lone_timeout(TimerId id);
  void queue_delayed_posts();
  void arm_with_schedule(TimerId id, TimePoint deadline);
  Duration nest(TimerId id, Duration delay) noexcept;
  void arm_in_browser(TimerId id, Duration delay, TimePoint deadline);
  void run_queued(TimerId id) override;
  void append_to_list(TimerId id, TimePoint start);
  TimePoint release_time(const Schedule& list) const noexcept;
  void unlink(Schedule& timer) noexcept;
  void leave_list(Schedule& timer) noexcept;
  void remove_list(std::uint32_t index) noexcept;

  Core& core_;
  CallbackTable& table_;
  const LoopClock& clock_;
  const Rules& rules_;
  std::size_t count_ = 0;
  TimerQueue due_;
  /// How many entries at the front of `due_` have been prefetched.
  std::size_t prefetched_ = 0;
  /// The list whose due timers are being run.
  TimerId list_;
  TimePoint batch_time_;
  /// The deadline of the last timer that ran in this batch. No remaining timer is due earlier.
  TimePoint batch_earliest_;
  /// The nesting level of the last JavaScript timer to run, and the dispatcher's progress then.
  std::uint8_t nesting_ = 0;
  std::uint64_t nesting_at_ = 0;
  /// The timeout whose callback is running, unless the callback has refreshed it.
  TimerId ending_;
  bool has_had_delayed_posts_ = false;
  Lists lists_;
  TimerWheel wheel_;
};

}  // namespace tickloop::detail
