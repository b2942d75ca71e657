// Runs a pool's CPU jobs in the host's own oneTBB arena. This is the only header that includes
// oneTBB, so a program that uses it links TBB::tbb too.
#pragma once

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "tickloop/detail/pool/arena.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop {

namespace detail {

/// `Held` is a `tbb::task_arena`, or a reference to one.
template <class Held>
class TbbArena : public Arena {
 public:
  template <class... Args>
  explicit TbbArena(Args&&... args) : arena_(std::forward<Args>(args)...) {}

  void execute(Function function, void* argument) override {
    arena_.execute([=] { tbb::task_group().run_and_wait([=] { isolated(function, argument); }); });
  }
  void enqueue(Function function, void* argument) override {
    arena_.enqueue([=] { isolated(function, argument); });
  }

 protected:
  Held arena_;

 private:
  // Without isolation, a job that waits in a `parallel_for` could run another job on its stack.
  static void isolated(Function function, void* argument) {
    tbb::this_task_arena::isolate([=] { function(argument); });
  }
};

}  // namespace detail

/// `arena` must outlive the pool, and have a slot that is not reserved. Jobs run on its workers;
/// when none comes, a thread of the pool's enters the arena instead. By default they leave one slot
/// to the host.
inline WorkerPool pool_in_arena(tbb::task_arena& arena, PoolOptions options = {}) {
  const auto slots = static_cast<std::size_t>(arena.max_concurrency());
  options.cpu_threads =
      options.cpu_threads != 0
          ? std::min(options.cpu_threads, slots)
          : std::max<std::size_t>(std::min(detail::Arena::workers(), slots - 1), 1);
  return {options, std::make_unique<detail::TbbArena<tbb::task_arena&>>(arena)};
}

}  // namespace tickloop
