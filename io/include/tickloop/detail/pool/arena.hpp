// The library's door to oneTBB. Any thread.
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
  /// An arena with a reserved slot for each of `own_threads`, and room for `workers` of oneTBB's.
  /// It takes its floating-point mode from the first thread that enters it.
  static std::unique_ptr<Arena> make(std::size_t own_threads, std::size_t workers);
  /// Refers to a `tbb::task_arena`.
  static std::unique_ptr<Arena> of_application(void* task_arena);
  /// How many workers oneTBB may have now, within the process's CPU quota.
  static std::size_t workers();
  virtual ~Arena() = default;

  /// Runs `function` as an isolated task, and waits for it. That is on the calling thread unless
  /// the arena is full.
  virtual void execute(Function function, void* argument) = 0;
  /// Has a thread of the arena run `function` as an isolated task. There must be room for workers.
  virtual void enqueue(Function function, void* argument) = 0;
  /// Has oneTBB start its workers now, since they inherit the priority of the thread that does so.
  virtual void start_workers() = 0;
  /// Inside `execute`: undoes a job's cancellation of the enclosing task, and its floating-point
  /// mode.
  static void reset_task() noexcept;
  /// How many times a worker has entered.
  [[nodiscard]] virtual std::size_t worker_visits() const noexcept = 0;
  /// Whether every slot has a thread.
  [[nodiscard]] virtual bool is_full() const noexcept = 0;
};

}  // namespace tickloop::detail
