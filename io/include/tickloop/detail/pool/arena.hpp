// The library's only interface to oneTBB. Any thread.
//
// Debian's libtbb is not instrumented, so `arena.cpp` is built without ThreadSanitizer, and nothing
// may rely on these calls to order memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tickloop::detail {

/// Must not throw.
using Function = void (*)(void* argument);

class Arena {
 public:
  /// Creates an arena with `own_threads` reserved slots, and room for `workers` oneTBB workers. The
  /// arena takes its floating-point mode from the first thread that enters it.
  static std::unique_ptr<Arena> make(std::size_t own_threads, std::size_t workers);
  /// Wraps the application's `tbb::task_arena`, without owning it.
  static std::unique_ptr<Arena> of_application(void* task_arena);
  /// How many workers oneTBB may have now, within the process's CPU quota.
  static std::size_t workers();
  virtual ~Arena() = default;

  /// Runs `function` as an isolated task, and waits for it. The task runs on the calling thread
  /// unless the arena is full.
  virtual void execute(Function function, void* argument) = 0;
  /// Queues `function` as an isolated task. The arena must have room for workers.
  virtual void enqueue(Function function, void* argument) = 0;
  /// Starts oneTBB's workers now, since they inherit the priority of the thread that starts them.
  virtual void start_workers() = 0;
  /// Call inside `execute`. Undoes a job's cancellation of the enclosing task, and restores the
  /// default floating-point mode.
  static void reset_task() noexcept;
  /// How many times a worker has entered the arena.
  [[nodiscard]] virtual std::size_t worker_visits() const noexcept = 0;
  /// Whether every slot has a thread.
  [[nodiscard]] virtual bool is_full() const noexcept = 0;
};

}  // namespace tickloop::detail
