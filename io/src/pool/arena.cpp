#include "tickloop/detail/pool/arena.hpp"

#include <oneapi/tbb/global_control.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "base/process.hpp"
#include "tickloop/tbb.hpp"

namespace tickloop::detail {
namespace {

/// A type of this file's own, so that no instrumented copy of `TbbArena` can take its place.
struct PrivateArena : tbb::task_arena {
  using task_arena::task_arena;
};

// oneTBB's own finaliser crashes when one of its workers calls `exit`. Ours runs after the
// program's static destructors and before that one, and ends the process there.

constinit std::optional<int> status_of_workers_exit;

void notice_exit_on_a_worker() {
  if (gettid() == getpid() || !process_is_exiting() ||
      tbb::this_task_arena::current_thread_index() < 0)
    return;
  on_exit([](int status, void* /*none*/) { status_of_workers_exit = status; }, nullptr);
}

[[gnu::destructor(101)]] void finish_exit_on_a_worker() noexcept {
  if (!status_of_workers_exit) return;
  static_cast<void>(std::fflush(nullptr));
  _exit(*status_of_workers_exit);
}

}  // namespace

std::unique_ptr<Arena> Arena::make(std::size_t own_threads, std::size_t workers) {
  return std::make_unique<TbbArena<PrivateArena>>(static_cast<int>(own_threads + workers),
                                                  static_cast<unsigned>(own_threads));
}

std::size_t Arena::workers() {
  [[maybe_unused]] static const int registered = std::atexit(notice_exit_on_a_worker);
  return std::max<std::size_t>(
             tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism), 1) -
         1;
}

}  // namespace tickloop::detail
