// Runs a microtask as a task, so that the task can be cancelled and is queued at most once. Loop
// thread only.
#pragma once

#include "tickloop/detail/promise/task.hpp"
#include "tickloop/source.hpp"

namespace tickloop::detail {

/// A task that runs a microtask, unless the microtask has been unlinked meanwhile.
class MicrotaskTask {
 public:
  explicit MicrotaskTask(Microtask& microtask) noexcept { microtask_.push_back(microtask); }
  MicrotaskTask(MicrotaskTask&& other) noexcept { microtask_.splice(other.microtask_); }
  ~MicrotaskTask() {
    if (!microtask_.empty()) microtask_.pop_front().drop();
  }
  void operator()() {
    if (!microtask_.empty()) microtask_.pop_front().run();
  }

 private:
  List<Microtask> microtask_;
};

/// Does nothing if `microtask` is already queued. With `Source::immediate`, acts as a `yield`. If
/// there is no memory for a task, the microtask runs when the current checkpoint ends.
void run_in_task(Microtask& microtask, Source source) noexcept;

}  // namespace tickloop::detail
