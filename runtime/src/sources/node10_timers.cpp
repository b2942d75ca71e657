// Where Node 10's timers differ from Node 20's. An unreferenced timer leaves its list for good and
// runs alone, and an interval that throws is not set again.
#include "sources/timers.hpp"

namespace tickloop::detail {

void Timers::note_unreferenced(CallbackId id) {
  if (!rules_.batches || !is_javascript_timer(table_.kind(id))) return;
  if (Schedule& timer = table_.schedule(id.index); timer.next != no_index) {
    // A timer that is due with the running batch stays in that batch.
    if (core_.dispatcher.source == Source::timer && timer.deadline <= batch_time_) {
      due_.reserve(core_.promises.heap) = {timer.deadline, id};
      due_.commit();
    } else {
      wheel_.add(timer.deadline, id);
    }
    leave_list(timer);
    update_agenda();
  }
  table_.set_runs_alone(id);
}

// An unreferenced timeout ends with its callback, even if the callback has refreshed it.
void Timers::run_lone_timeout(TimerId id) {
  const OnExit end([&] { clear(id); });
  run_timeout(id);
}

void Timers::repeat_in_node10(TimerId id, TimePoint start) {
  const TimePoint due = table_.schedule(id.index).deadline;
  const bool was_alone = table_.runs_alone(id);
  try {
    table_.call(id);
  } catch (...) {
    if (!table_.live(id)) throw;
    // The interval continues only if its callback has set it again: by a refresh, or by a first
    // `unref`, which restarts it with its old deadline.
    if (const Schedule& timer = table_.schedule(id.index); timer.next != no_index) {
      relist(id, start);
    } else if (table_.runs_alone(id) && (!was_alone || timer.deadline != due)) {
      arm_with_schedule(id, timer.deadline);
      update_agenda();
    } else {
      clear(id);
    }
    throw;
  }
  if (!table_.live(id) || !table_.runs_alone(id)) return relist(id, start);
  arm_with_schedule(id, later(clock_.now(), table_.schedule(id.index).delay));
  update_agenda();
}

}  // namespace tickloop::detail
