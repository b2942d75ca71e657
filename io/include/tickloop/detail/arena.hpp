// The library's door to oneTBB; <tickloop/tbb.hpp> adds one for a host's arena. Any thread.
//
// Debian's libtbb is not instrumented, so `arena.cpp` is built without ThreadSanitizer, and nothing
// may rely on these calls to order memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tickloop::detail {

/// Must not throw.
using Function = void (*)(void* argument);

/// An arena whose slots are all reserved for threads of ours.
class ReservedArena {
 public:
  static std::unique_ptr<ReservedArena> make(std::size_t threads);
  virtual ~ReservedArena() = default;

  /// Runs `function` as an isolated task on the calling thread.
  virtual void execute(Function function, void* argument) = 0;
};

/// An arena for oneTBB's shared workers.
class SharedArena {
 public:
  static std::unique_ptr<SharedArena> make();
  /// How many workers oneTBB may have now.
  static std::size_t workers();
  virtual ~SharedArena() = default;

  /// Runs `function` as an isolated task on a worker.
  virtual void enqueue(Function function, void* argument) = 0;
};

}  // namespace tickloop::detail
