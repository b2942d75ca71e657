// Runs a pool's CPU jobs in the host's own oneTBB arena. This is the only header that includes
// oneTBB, so a program that uses it links TBB::tbb too.
#pragma once

#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <memory>

#include "tickloop/detail/arena.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

namespace detail {

class HostArena final : public SharedArena {
 public:
  explicit HostArena(tbb::task_arena& arena) noexcept : arena_(arena) {}

  void enqueue(Function function, void* argument) override {
    arena_.enqueue([=] { tbb::this_task_arena::isolate([=] { function(argument); }); });
  }

 private:
  tbb::task_arena& arena_;
};

}  // namespace detail

/// `arena` must outlive the pool, and have a slot that is not reserved. While oneTBB has no workers
/// at all, jobs run on a thread of the pool's instead.
inline WorkerPool pool_in_arena(tbb::task_arena& arena, PoolOptions options = {}) {
  if (options.cpu_threads == 0) {
    options.cpu_threads = std::clamp<std::size_t>(
        detail::SharedArena::workers(), 1, static_cast<std::size_t>(arena.max_concurrency()));
  }
  return {options, std::make_unique<detail::HostArena>(arena)};
}

}  // namespace tickloop
