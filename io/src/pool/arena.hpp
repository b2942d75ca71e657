// The only door to oneTBB. Any thread.
//
// Debian's libtbb is not instrumented, so `arena.cpp` is built without ThreadSanitizer, and nothing
// may rely on these calls to order memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tickloop::detail {

class Arena {
 public:
  /// Must not throw.
  using Function = void (*)(void* argument);

  /// An arena whose slots are all reserved for threads of ours, which call `execute`.
  static std::unique_ptr<Arena> for_own_threads(std::size_t threads);
  /// An arena for oneTBB's shared workers, which are given work by `enqueue`.
  static std::unique_ptr<Arena> for_workers();

  /// How many shared workers oneTBB may have now.
  static std::size_t workers();

  virtual ~Arena() = default;

  /// Runs `function` as an isolated task on the calling thread.
  virtual void execute(Function function, void* argument) = 0;
  /// Runs `function` as an isolated task on a worker.
  virtual void enqueue(Function function, void* argument) = 0;
};

}  // namespace tickloop::detail
