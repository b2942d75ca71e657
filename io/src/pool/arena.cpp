#include "tickloop/detail/arena.hpp"

#include <oneapi/tbb/global_control.h>

#include <algorithm>

#include "tickloop/tbb.hpp"

namespace tickloop::detail {
namespace {

/// A type of this file's own, so that no instrumented copy of `TbbArena` can take its place.
struct PrivateArena : tbb::task_arena {
  using task_arena::task_arena;
};

}  // namespace

std::unique_ptr<Arena> Arena::make(std::size_t own_threads, std::size_t workers) {
  return std::make_unique<TbbArena<PrivateArena>>(static_cast<int>(own_threads + workers),
                                                  static_cast<unsigned>(own_threads));
}

std::size_t Arena::workers() {
  return std::max<std::size_t>(
             tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism), 1) -
         1;
}

}  // namespace tickloop::detail
