// The four ways of waiting, in real time. Loop thread only.
#pragma once

#include "tickloop/detail/cpu.hpp"
#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/port.hpp"

namespace tickloop::detail {

class Sleeper {
 public:
  explicit Sleeper(Engine& engine) noexcept;

  /// Returns when a task has arrived, at `deadline`, or once nothing keeps the loop alive. May
  /// return early.
  void wait(TimePoint deadline);

  /// Frees surplus memory once it has been surplus for a while, and says when to ask again.
  TimePoint tidy() noexcept;

  /// Has the first alarm ring at `deadline` or before. False if the loop must keep its own time.
  bool set_alarm(TimePoint deadline, TimePoint now) noexcept;
  void add_alarm(Alarm& alarm) noexcept { alarms_.push_back(alarm); }
  void remove_alarm(Alarm& alarm) noexcept;

  [[nodiscard]] bool bell_rang() const noexcept { return !expiries_.quiet(); }
  void hear_bell() {
    for (; expiries_.has_task(); alarm_time_ = never) expiries_.take().run();
  }

 private:
  bool roused();
  void spin_to(TimePoint deadline);

  Engine& engine_;
  Inbox& expiries_;
  Wait mode_;
  Spinner spinner_;
  List<Alarm> alarms_;
  TimePoint alarm_time_ = never;
  TimePoint tidy_time_ = never;
};

}  // namespace tickloop::detail
