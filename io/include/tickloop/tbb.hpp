// Runs a pool's CPU jobs in the application's own oneTBB arena. This is the only header that
// includes oneTBB, so a program that uses it links TBB::tbb too.
#pragma once

#include <oneapi/tbb/task_arena.h>

#include <algorithm>

#include "tickloop/detail/pool/arena.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

/// `arena` must outlive the pool, and have a slot that is not reserved. Jobs run on its workers;
/// when none comes, a thread of the pool enters the arena instead, or runs the job outside it if
/// every slot is taken. By default jobs leave one slot to the application.
inline WorkerPool pool_in_arena(tbb::task_arena& arena, PoolOptions options = {}) {
  const auto slots = static_cast<std::size_t>(arena.max_concurrency());
  options.cpu_threads =
      options.cpu_threads != 0
          ? std::min(options.cpu_threads, slots)
          : std::max<std::size_t>(std::min(detail::Arena::workers(), slots - 1), 1);
  return detail::Access::make<WorkerPool>(options, detail::Arena::of_application(&arena));
}

}  // namespace tickloop
