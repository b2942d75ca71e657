// Ways to stall a thread, each on one line.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <tickloop/promise.hpp>
#include <vector>

struct Stall {
  std::atomic<bool> is_over = false;
  /// Another thread holds this, and writes to the pipe, until the stall is over.
  std::mutex mutex;
  int pipe = -1;
  std::uint32_t guilty_line = 0;
};

struct StallKind {
  const char* function;
  void (*run)(Stall&);
  bool blocks;
};

struct StallBuild {
  std::vector<StallKind> kinds;
  /// Awaits, and then reaches `run` through `middle`.
  tickloop::Promise<void> (*handle)(void (*run)(Stall&), Stall& stall);
};

namespace optimised {
StallBuild build();
}
namespace plain {
StallBuild build();
}
