// A task that runs with the `Local` values of the code that queued it. Any thread.
#pragma once

#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

/// It is moved exactly once, into the queue that accepts it. Only that move takes the user's
/// callable, so a post that is refused leaves the callable untouched.
class TaskWithLocals {
 public:
  TaskWithLocals(const TaskInit& task, Site site, bool repeats) noexcept
      : init_(&task), site_(site), repeats_(repeats) {}
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
  TaskWithLocals(TaskWithLocals&& other);
  ~TaskWithLocals();

  void operator()();

 private:
  const TaskInit* init_ = nullptr;
  Site site_;
  bool repeats_;
  bool has_task_ = false;
  Locals locals_;
  TaskSlot task_{};
};

}  // namespace tickloop::detail
