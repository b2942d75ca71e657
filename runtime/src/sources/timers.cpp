#include "sources/timers.hpp"

#include <algorithm>
#include <cmath>

namespace tickloop::detail {
namespace {

constexpr double two_to_the_31 = 2'147'483'648.0;
constexpr std::uint8_t deepest_unclamped = 6;

/// Converts as for WebIDL's `long`, and then clamps negative values to zero.
Duration browser_delay(Milliseconds delay) {
  double count = delay.count();
  if (!(count >= 0 && count < two_to_the_31)) {
    count = std::isfinite(count) ? std::fmod(std::trunc(count), 2 * two_to_the_31) : 0;
    if (count < 0) count += 2 * two_to_the_31;
    if (count >= two_to_the_31) count = 0;
  }
  return std::chrono::milliseconds(static_cast<std::int64_t>(count));
}

Duration node_delay(Milliseconds delay) {
  const bool in_range = delay.count() >= 1 && delay.count() <= two_to_the_31 - 1;
  return std::chrono::milliseconds(in_range ? static_cast<std::int64_t>(delay.count()) : 1);
}

}  // namespace

template <class F>
TimerId Timers::start(TaskInit task, Site site, Kind kind, const F& arm) {
  const TimerId id = table_.add(task, site, kind);
  try {
    arm(id);
  } catch (...) {
    table_.remove(id);
    throw;
  }
  ++count_;
  table_.task(id).stamp = clock_.stamp();
  update_agenda();
  return id;
}

[[gnu::flatten]] TimerId Timers::start_at(TaskInit task, TimePoint deadline, Site site, Kind kind) {
  if (kind == Kind::delayed_post) has_had_delayed_posts_ = true;
  return start(task, site, kind, [&](TimerId id) { wheel_.add(deadline, id); });
}

TimerId Timers::start_every(TaskInit task, Duration period, Missed missed, Site site) {
  const Kind kind = missed == Missed::skip ? Kind::every_skipping : Kind::every_catching_up;
  return start(task, site, kind, [&](TimerId id) {
    table_.add_schedule(id).delay = period;
    arm_with_schedule(id, later(clock_.now(), period));
  });
}

[[gnu::flatten]] TimerId Timers::start_timeout(TaskInit task, Milliseconds delay, bool repeats,
                                               Site site) {
  const TimePoint now = clock_.now();
  return start(task, site, repeats ? Kind::interval : Kind::timeout, [&](TimerId id) {
    if (rules_.phases) {
      table_.add_schedule(id).delay = node_delay(delay);
      append_to_list(id, now);
      return;
    }
    const Duration clamped = nest(id, browser_delay(delay));
    table_.add_schedule(id) = {.deadline = later(now, clamped), .delay = clamped};
    arm_in_browser(id, clamped, later(now, clamped));
  });
}

// The timer's entry stays where it is in the wheel, and is re-armed when the old deadline comes.
void Timers::refresh(TimerId id) {
  Schedule& timer = table_.schedule(id.index);
  if (rules_.phases && !table_.runs_alone(id)) {
    relist(id, clock_.now());
  } else {
    timer.deadline = later(clock_.now(), timer.delay);
    if (id == ending_) arm_in_browser(id, timer.delay, timer.deadline);
    update_agenda();
  }
  if (id == ending_) ending_ = {};
}

void Timers::arm_with_schedule(TimerId id, TimePoint deadline) {
  wheel_.add(deadline, id);
  table_.schedule(id.index).deadline = deadline;
}

// Sets a browser timer's nesting level to one more than the running timer's, and returns the delay
// after clamping for that level.
inline Duration Timers::nest(TimerId id, Duration delay) noexcept {
  const bool in_a_timer =
      core_.dispatcher.source == Source::timer && core_.dispatcher.progress() == nesting_at_;
  const std::uint8_t nesting = in_a_timer ? nesting_ : 0;
  table_.nesting(id) = std::min<std::uint8_t>(nesting + 1, deepest_unclamped + 1);
  return nesting >= deepest_unclamped ? std::max<Duration>(delay, 4ms) : delay;
}

inline void Timers::arm_in_browser(TimerId id, Duration delay, TimePoint deadline) {
  if (delay != 0ms) {
    wheel_.add(deadline, id);
  } else {
    // As in Chromium, a timer without a delay is a posted task.
    core_.queues.add(Source::posted, TaskInit(CallbackTask(core_, *this, id, Source::timer)),
                     table_.task(id).site);
  }
}

void Timers::run_queued(TimerId id) {
  set_again(id);
  update_agenda();
  run(id);
}

[[gnu::noinline]] void Timers::append_to_list(TimerId id, TimePoint start) {
  Schedule& timer = table_.schedule(id.index);
  timer.deadline = later(start, timer.delay);
  const auto [place, is_new] = lists_.try_emplace(timer.delay.count(), no_index);
  if (is_new) {
    try {
      const TimerId made = table_.add(TaskInit([] {}), Site(), Kind::delay_list);
      table_.set_referenced(made, false);
      place->second = made.index;
      table_.add_schedule(made) = {
          .delay = timer.delay, .previous = made.index, .next = made.index};
      arm_with_schedule(made, timer.deadline);
    } catch (...) {
      if (place->second != no_index) table_.remove(table_.id_of(place->second));
      lists_.erase(place);
      throw;
    }
  }
  timer.next = place->second;
  timer.previous = std::exchange(table_.schedule(place->second).previous, id.index);
  table_.schedule(timer.previous).next = id.index;
}

// Node's clock counts whole milliseconds, so timers that are set together fall due together. Our
// timers must not run early, so the first of such a list waits for the last one's deadline.
TimePoint Timers::release_time(const Schedule& list) const noexcept {
  const TimePoint first = table_.schedule(list.next).deadline;
  const TimePoint last = table_.schedule(list.previous).deadline;
  return !clock_.simulated() && last - first < 1ms ? last : list.deadline;
}

void Timers::unlink(Schedule& timer) noexcept {
  table_.schedule(timer.previous).next = timer.next;
  table_.schedule(timer.next).previous = timer.previous;
  timer.previous = timer.next = no_index;
}

void Timers::remove_list(std::uint32_t index) noexcept {
  lists_.erase(table_.schedule(index).delay.count());
  const TimerId id = table_.id_of(index);
  if (id == list_) list_ = {};
  table_.remove(id);
  wheel_.note_cleared(id);
}

void Timers::leave_list(Schedule& timer) noexcept {
  const std::uint32_t neighbour = timer.next;
  if (neighbour == no_index) return;
  unlink(timer);
  if (table_.schedule(neighbour).next == neighbour) remove_list(neighbour);
}

bool Timers::clear(CallbackId id) noexcept {
  if (!table_.live(id) || !is_timer(table_.kind(id))) return false;
  --count_;
  // Only Node has lists. Test that first: with many timers, reading a schedule is a cache miss.
  if (rules_.phases && table_.has_schedule(id)) leave_list(table_.schedule(id.index));
  table_.remove(id);
  wheel_.note_cleared(id);
  update_agenda();
  return id != ending_;
}

void Timers::begin_batch(TimePoint now) {
  core_.dispatcher.set_activity(Activity::housekeeping);
  const OnExit update([this] { update_agenda(); });
  batch_time_ = now;
  batch_earliest_ = wheel_.earliest();
  wheel_.collect(now, due_);
  prefetched_ = 0;
  if (has_had_delayed_posts_) [[unlikely]]
    queue_delayed_posts();
}

void Timers::queue_delayed_posts() {
  due_.for_each([this](const TimerEntry& entry) {
    if (table_.live(entry.id) && table_.kind(entry.id) == Kind::delayed_post) run(entry.id);
  });
}

bool Timers::find_next() {
  while (!list_continues()) {
    if (due_.empty()) {
      update_agenda();
      return false;
    }
    const TimerId id = due_.front().id;
    if (table_.live(id)) {
      const Kind kind = table_.kind(id);
      if (is_javascript_timer(kind) && table_.schedule(id.index).deadline > due_.front().deadline) {
        arm_with_schedule(id, table_.schedule(id.index).deadline);  // The timer was refreshed.
        update_agenda();
      } else if (kind != Kind::delay_list) {
        return true;
      } else if (const TimePoint release = release_time(table_.schedule(id.index));
                 release > batch_time_) {
        arm_with_schedule(id, release);
        update_agenda();
      } else {
        list_ = id;
      }
    }
    pop_due();
  }
  return true;
}

// With many timers, each one is a cache miss. The misses overlap only if the prefetches are issued
// back to back.
inline void Timers::pop_due() noexcept {
  due_.pop();
  if (prefetched_-- != 0) return;
  prefetched_ = std::min<std::size_t>(due_.size(), 128);
  due_.for_each([this](const TimerEntry& entry) { table_.prefetch(entry.id); }, prefetched_);
}

bool Timers::list_continues() {
  if (list_ == TimerId{}) return false;
  const std::uint32_t first = table_.schedule(list_.index).next;
  if (first == list_.index) {
    remove_list(first);
  } else if (const TimePoint deadline = table_.schedule(first).deadline; deadline > batch_time_) {
    arm_with_schedule(list_, deadline);
    list_ = {};
  } else {
    return true;
  }
  update_agenda();
  return false;
}

inline TimerEntry Timers::next() const noexcept {
  if (list_ == TimerId{}) return due_.front();
  const std::uint32_t first = table_.schedule(list_.index).next;
  return {table_.schedule(first).deadline, table_.id_of(first)};
}

void Timers::run_next() {
  const TimerEntry timer = next();
  const TaskSlot& task = table_.task(timer.id);
  const Source source = table_.kind(timer.id) == Kind::arrival ? Source::io : Source::timer;
  core_.dispatcher.run({source, task.site, task.stamp, timer.deadline}, [&] {
    batch_earliest_ = timer.deadline;
    set_again(timer.id);  // First, so that a failure leaves the timer due.
    if (list_ == TimerId{}) {
      pop_due();
    } else {
      unlink(table_.schedule(timer.id.index));
    }
    update_agenda();
    run(timer.id);
  });
}

void Timers::discard_batch() noexcept {
  due_ = {};
  if (list_ != TimerId{}) remove_list(list_.index);
  update_agenda();
}

// Repeating timers are re-armed before their callback runs, except for Node's intervals.
inline void Timers::set_again(TimerId id) {
  const Kind kind = table_.kind(id);
  if (is_javascript_timer(kind)) {
    if (rules_.phases) return;
    nesting_ = table_.nesting(id);
    nesting_at_ = core_.dispatcher.progress();
  }
  if (kind != Kind::timeout && table_.has_schedule(id)) repeat(id, table_.schedule(id.index));
}

void Timers::repeat(TimerId id, Schedule& timer) {
  const Kind kind = table_.kind(id);
  if (kind == Kind::every_catching_up) {
    arm_with_schedule(id, later(timer.deadline, timer.delay));
  } else if (kind == Kind::every_skipping) {
    arm_with_schedule(id, next_on_grid(timer.deadline, timer.delay, clock_.now()));
  } else {
    timer.delay = nest(id, timer.delay);
    const TimePoint now = clock_.now();
    const TimePoint deadline =
        timer.delay == 0ms ? now : next_on_grid(timer.deadline, timer.delay, now);
    arm_in_browser(id, timer.delay, deadline);
    timer.deadline = deadline;
  }
}

void Timers::run(TimerId id) {
  const Kind kind = table_.kind(id);
  if (kind == Kind::interval && rules_.phases) {
    repeat_in_node(id);
  } else if (kind == Kind::interval || kind == Kind::every_skipping ||
             kind == Kind::every_catching_up) {
    table_.call(id);
  } else if (kind == Kind::timeout) {
    table_.runs_alone(id) ? run_lone_timeout(id) : run_timeout(id);
  } else {
    --count_;
    table_.run(id);
  }
}

// The timeout stays live during its callback, which may refresh it.
void Timers::run_timeout(TimerId id) {
  ending_ = id;
  const OnExit end([&] {
    if (std::exchange(ending_, {}) != id || !table_.live(id)) return;
    --count_;
    table_.remove(id);
  });
  table_.call(id);
}

void Timers::repeat_in_node(TimerId id) {
  const TimePoint start = clock_.now();
  if (rules_.batches) return repeat_in_node10(id, start);
  try {
    table_.call(id);
  } catch (...) {
    relist(id, start);
    throw;
  }
  relist(id, start);
}

void Timers::relist(TimerId id, TimePoint start) {
  if (!table_.live(id)) return;
  if (Schedule& timer = table_.schedule(id.index); timer.next != no_index) unlink(timer);
  append_to_list(id, start);
  update_agenda();
}

}  // namespace tickloop::detail
