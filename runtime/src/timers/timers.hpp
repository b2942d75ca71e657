// Native and JavaScript timers: when each is due, and in what order due ones run. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <unordered_map>

#include "loop/rules.hpp"
#include "loop/time_source.hpp"
#include "tickloop/detail/queues.hpp"
#include "timers/callback_table.hpp"
#include "timers/timer_wheel.hpp"

namespace tickloop::detail {

/// `Engine::deadlines_changed`, for those who know only its queues.
void deadlines_changed(Queues& loop) noexcept;

/// Due timers run in batches: `collect` takes all that are due, and `run_next` works through them.
class Timers {
 public:
  /// The task of a browser's timer that has no delay.
  struct PostedTimer {
    Timers* timers;
    TimerId id;

    void operator()() const { timers->run_posted(id); }
  };

  Timers(Queues& loop, CallbackTable& table, const TimeSource& clock, Rules rules) noexcept
      : loop_(loop), table_(table), clock_(clock), rules_(rules), wheel_(loop.heap, table) {}

  TimerId start_at(TaskInit task, TimePoint deadline, Site site, Kind kind = Kind::native);
  TimerId start_every(TaskInit task, Duration period, Missed missed, Site site);
  TimerId start_timeout(TaskInit task, Milliseconds delay, bool repeats, Site site);
  /// `id` is a live timer.
  void clear(TimerId id) noexcept;
  /// For any id. If it says no, it has done nothing.
  bool clear_quickly(CallbackId id) noexcept {
    if (!table_.remove_quickly(id)) return false;
    --count_;
    wheel_.note_cleared();
    return true;
  }

  /// Whether any timer is set, referenced or not.
  [[nodiscard]] bool any() const noexcept { return count_ != 0; }
  [[nodiscard]] std::size_t count() const noexcept { return count_; }
  /// As `earliest`, but counting the batch too.
  [[nodiscard]] TimePoint oldest_due() const noexcept {
    return in_batch() && batch_has_more() ? std::min(batch_earliest_, earliest()) : earliest();
  }
  [[nodiscard]] TimePoint earliest() const noexcept { return wheel_.earliest(); }
  void sharpen() noexcept { wheel_.sharpen(); }

  /// Starts a batch. The last one must be over.
  void collect(TimePoint now);
  [[nodiscard]] bool in_batch() const noexcept { return !due_.empty() || list_ != TimerId{}; }
  [[nodiscard]] std::size_t batch_size() const noexcept { return due_.size(); }
  /// Whether the batch has another timer. If so, `next` names it until `run_next`.
  bool has_next() { return in_batch() && find_next(); }
  [[nodiscard]] TimerEntry next() const noexcept {
    if (list_ == TimerId{}) return due_.front();
    const std::uint32_t first = table_.schedule(list_.index).next;
    return {table_.schedule(first).deadline, table_.id_of(first)};
  }
  void run_next();
  /// Every timer has been cleared.
  void discard_batch() noexcept;
  /// Whether the list of the timer that just ran has another that is due.
  bool list_continues();

  /// The task and the checkpoint of a timer are over.
  void leave_timer() noexcept { nesting_ = 0; }

 private:
  using Lists =
      std::unordered_map<Duration::rep, std::uint32_t, std::hash<Duration::rep>, std::equal_to<>,
                         HeapAllocator<std::pair<const Duration::rep, std::uint32_t>>>;

  template <class F>
  TimerId start(TaskInit task, Site site, Kind kind, const F& arm);
  bool find_next();
  [[nodiscard]] bool batch_has_more() const noexcept;
  void run(TimerId id);
  void pop_due() noexcept;
  void prefetch_due() noexcept;
  void set_again(TimerId id);
  void repeat(TimerId id, Schedule& timer);
  void repeat_in_node(TimerId id);
  void arm_with_schedule(TimerId id, TimePoint deadline);
  Duration nest(TimerId id, Duration delay) noexcept;
  void arm_in_browser(TimerId id, Duration delay, TimePoint deadline);
  void post_without_delay(TimerId id);
  void run_posted(TimerId id);
  void append_to_list(TimerId id, TimePoint start);
  [[nodiscard]] TimePoint release_time(const Schedule& list) const noexcept;
  void unlink(Schedule& timer) noexcept;
  void leave_list(Schedule& timer) noexcept;
  void remove_list(std::uint32_t index) noexcept;

  Queues& loop_;
  CallbackTable& table_;
  const TimeSource& clock_;
  Rules rules_;
  std::size_t count_ = 0;
  TimerQueue due_;
  /// How many at the front of `due_` have been fetched into the cache.
  std::size_t prefetched_ = 0;
  /// The list whose due timers are being run.
  TimerId list_;
  TimePoint batch_time_;
  /// The deadline of the batch's latest timer; none that waits is earlier.
  TimePoint batch_earliest_;
  std::uint8_t nesting_ = 0;
  Lists lists_;
  TimerWheel wheel_;
};

}  // namespace tickloop::detail
