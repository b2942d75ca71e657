#include "timers/timers.hpp"

#include <algorithm>
#include <cmath>

namespace tickloop::detail {
namespace {

using namespace std::chrono_literals;

constexpr double two_to_the_31 = 2'147'483'648.0;
constexpr std::uint8_t deepest_unclamped = 6;

/// WebIDL's `long`, and then no less than zero.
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
  const TimerId id = table_.add(task, site, kind, true);
  try {
    arm(id, table_[id.index]);
  } catch (...) {
    table_.remove(id);
    throw;
  }
  ++count_;
  table_[id.index].task.stamp = clock_.stamp();
  deadlines_changed(loop_);
  return id;
}

[[gnu::flatten]] TimerId Timers::start_at(TaskInit task, TimePoint deadline, Site site, Kind kind) {
  return start(task, site, kind, [&](TimerId id, Callback& /*timer*/) { arm(id, deadline); });
}

TimerId Timers::start_every(TaskInit task, Duration period, Missed missed, Site site) {
  const Kind kind = missed == Missed::skip ? Kind::every_skipping : Kind::every_catching_up;
  return start(task, site, kind, [&](TimerId id, Callback& timer) {
    timer.delay = period;
    arm(id, later(clock_.now(), period));
  });
}

TimerId Timers::start_timeout(TaskInit task, Milliseconds delay, bool repeats, Site site) {
  return start(task, site, repeats ? Kind::interval : Kind::timeout,
               [&](TimerId id, Callback& timer) {
                 if (rules_.phases) {
                   timer.delay = node_delay(delay);
                   append_to_list(id, clock_.now());
                 } else {
                   timer.delay = browser_delay(delay);
                   arm_in_browser(id, nesting_, true);
                 }
               });
}

void Timers::arm(TimerId id, TimePoint deadline) {
  wheel_.add(deadline, id);
  table_[id.index].deadline = deadline;
}

void Timers::arm_in_browser(TimerId id, std::uint8_t outer_nesting, bool first) {
  Callback& timer = table_[id.index];
  timer.nesting = std::min<std::uint8_t>(outer_nesting + 1, deepest_unclamped + 1);
  if (timer.nesting > deepest_unclamped) timer.delay = std::max<Duration>(timer.delay, 4ms);
  const TimePoint now = clock_.now();
  if (timer.delay == 0ms) {
    timer.deadline = now;
    // As in Chromium, a timer without a delay is a posted task.
    const auto task = [this, id] {
      loop_.disturbed = true;
      loop_.source = table_.live(id) ? Source::timer : Source::script;
      if (!table_.live(id)) return;
      set_again(id);
      run(id);
    };
    loop_.post(task, timer.task.site, Admission::ignore_close);
  } else {
    arm(id, first ? later(now, timer.delay) : next_on_grid(timer.deadline, timer.delay, now));
  }
}

void Timers::append_to_list(TimerId id, TimePoint start) {
  Callback& timer = table_[id.index];
  timer.deadline = later(start, timer.delay);
  const auto [place, is_new] = lists_.try_emplace(timer.delay.count(), no_index);
  if (is_new) {
    try {
      const TimerId made = table_.add(TaskInit([] {}), Site(), Kind::delay_list, false);
      Callback& list = table_[place->second = made.index];
      list.delay = timer.delay;
      list.previous = list.next = made.index;
      arm(made, timer.deadline);
    } catch (...) {
      if (place->second != no_index) table_.remove(table_.id_of(place->second));
      lists_.erase(place);
      throw;
    }
  }
  Callback& list = table_[place->second];
  timer.next = place->second;
  timer.previous = std::exchange(list.previous, id.index);
  table_[timer.previous].next = id.index;
}

// Node's clock counts whole milliseconds, so timers that are set together fall due together. Ours
// may not run early, so the first waits for the last.
TimePoint Timers::release_time(const Callback& list) const noexcept {
  const TimePoint first = table_[list.next].deadline;
  const TimePoint last = table_[list.previous].deadline;
  return !clock_.simulated() && last - first < 1ms ? last : list.deadline;
}

void Timers::unlink(Callback& timer) noexcept {
  table_[timer.previous].next = timer.next;
  table_[timer.next].previous = timer.previous;
  timer.previous = timer.next = no_index;
}

void Timers::remove_list(std::uint32_t index) noexcept {
  lists_.erase(table_[index].delay.count());
  if (table_.id_of(index) == list_) list_ = {};
  table_.remove(table_.id_of(index));
}

void Timers::leave_list(Callback& timer) noexcept {
  const std::uint32_t neighbour = timer.next;
  if (neighbour == no_index) return;
  unlink(timer);
  if (table_[neighbour].next == neighbour) remove_list(neighbour);
}

void Timers::clear(TimerId id) noexcept {
  --count_;
  if (rules_.phases && is_javascript_timer(table_.kind(id))) leave_list(table_[id.index]);
  table_.remove(id);
  wheel_.note_cleared();
}

void Timers::collect(TimePoint now) {
  batch_time_ = now;
  batch_earliest_ = earliest();
  wheel_.collect(now, due_);
}

bool Timers::find_next() {
  while (!list_continues()) {
    if (due_.empty()) return false;
    const TimerId id = due_.front();
    if (table_.live(id)) {
      if (table_.kind(id) != Kind::delay_list) return true;
      if (const TimePoint release = release_time(table_[id.index]); release > batch_time_) {
        arm(id, release);
      } else {
        list_ = id;
      }
    }
    due_.pop();
  }
  return true;
}

bool Timers::batch_has_more() const noexcept { return due_.size() > 1 || list_ != TimerId{}; }

bool Timers::list_continues() {
  if (list_ == TimerId{}) return false;
  const std::uint32_t first = table_[list_.index].next;
  if (first == list_.index) {
    remove_list(first);
    return false;
  }
  if (table_[first].deadline <= batch_time_) return true;
  arm(list_, table_[first].deadline);
  list_ = {};
  return false;
}

void Timers::run_next() {
  const TimerId id = next();
  batch_earliest_ = table_[id.index].deadline;
  set_again(id);  // First, so that a failure leaves the timer due.
  ++fired_;
  if (list_ == TimerId{}) {
    due_.pop();
    // Among many timers each is a cache miss, which can overlap the runs of those before it.
    if (const TimerId* soon = due_.ahead(4)) table_.prefetch(*soon);
  } else {
    unlink(table_[id.index]);
  }
  run(id);
}

void Timers::discard_batch() noexcept {
  due_ = {};
  if (list_ != TimerId{}) remove_list(list_.index);
}

// All that repeat are set again before their callback, but for Node's intervals.
inline void Timers::set_again(TimerId id) {
  const Callback& timer = table_[id.index];
  const Kind kind = table_.kind(id);
  if (kind == Kind::every_skipping)
    arm(id, next_on_grid(timer.deadline, timer.delay, clock_.now()));
  if (kind == Kind::every_catching_up) arm(id, later(timer.deadline, timer.delay));
  if (rules_.phases || !is_javascript_timer(kind)) return;
  nesting_ = timer.nesting;
  if (kind == Kind::interval) arm_in_browser(id, nesting_, false);
}

void Timers::run(TimerId id) {
  const Kind kind = table_.kind(id);
  if (kind == Kind::interval && rules_.phases) {
    repeat_in_node(id);
  } else if (kind == Kind::interval || kind == Kind::every_skipping ||
             kind == Kind::every_catching_up) {
    table_.call(id);
  } else {
    --count_;
    table_.run(id);
  }
}

void Timers::repeat_in_node(TimerId id) {
  const TimePoint start = clock_.now();
  const auto rearm = [&] {
    if (table_.live(id)) append_to_list(id, start);
  };
  try {
    table_.call(id);
  } catch (...) {
    rearm();
    throw;
  }
  rearm();
}

}  // namespace tickloop::detail
