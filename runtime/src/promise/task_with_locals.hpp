// A task that runs with the `Local` values of the code that queued it. Any thread.
#pragma once

#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

/// Must be moved exactly once, into the queue that accepts it. Only that move consumes the user's
/// callable, so a refused post leaves the callable untouched.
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
