// The four ways of waiting, in real time. Loop thread only.
#pragma once

#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/port.hpp"
#include "tickloop/detail/spinning.hpp"

namespace tickloop::detail {

class Sleeper {
 public:
  explicit Sleeper(Engine& engine) noexcept;

  /// Returns when a task has arrived, at `deadline`, or once nothing keeps the loop alive. May
  /// return early.
  void wait(TimePoint deadline);

  /// The next `wait` also ends if the last of the `Sender`s that there are now goes.
  void note_senders() noexcept { had_senders_ = has_senders(); }

  /// Frees surplus memory once it has been surplus for a while, and says when to ask again.
  TimePoint tidy() noexcept;

  /// Frees it now, unless that was done a moment ago: then bursts are the loop's steady state.
  void tidy_after_run() noexcept;

  /// Has the first alarm ring at `deadline` or before. False if the loop must keep its own time.
  bool set_alarm(TimePoint deadline, TimePoint now) noexcept;
  void add_alarm(Alarm& alarm) noexcept { alarms_.push_back(alarm); }
  void remove_alarm(Alarm& alarm) noexcept;

  void hear_bell() {
    for (; expiries_.has_task(); alarm_time_ = never) expiries_.take().run();
  }

 private:
  bool roused();
  [[nodiscard]] bool has_senders() const noexcept;
  void spin_to(TimePoint deadline);
  void sleep(TimePoint deadline, TimePoint now, TimePoint tidy_time);
  void block(TimePoint latest);
  [[nodiscard]] Duration margin() const noexcept;

  Engine& engine_;
  Inbox& expiries_;
  Wait mode_;
  Spinner spinner_;
  List<Alarm> alarms_;
  TimePoint alarm_time_ = never;
  TimePoint tidy_time_ = never;
  TimePoint tidied_at_;
  /// Three in four wake-ups for a deadline take longer than this.
  Duration wake_latency_ = std::chrono::microseconds(10);
  bool had_senders_ = false;
};

}  // namespace tickloop::detail
