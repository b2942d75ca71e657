#include "tickloop/detail/arena.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>

namespace tickloop::detail {
namespace {

// Without isolation, a job that waits in a `parallel_for` could run another job on its stack.
void run_isolated(Function function, void* argument) {
  tbb::this_task_arena::isolate([=] { function(argument); });
}

class TbbReservedArena final : public ReservedArena {
 public:
  explicit TbbReservedArena(std::size_t threads)
      : arena_(static_cast<int>(threads), static_cast<unsigned>(threads)) {
    arena_.initialize();
  }

  void execute(Function function, void* argument) override {
    arena_.execute([=] {
      tbb::task_group group;
      group.run_and_wait([=] { run_isolated(function, argument); });
    });
  }

 private:
  tbb::task_arena arena_;
};

class TbbSharedArena final : public SharedArena {
 public:
  void enqueue(Function function, void* argument) override {
    // oneTBB prints a warning if an arena asks for more workers than there are.
    if (!arena_.is_active()) arena_.initialize(static_cast<int>(workers() + 1), 1);
    arena_.enqueue([=] { run_isolated(function, argument); });
  }

 private:
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<ReservedArena> ReservedArena::make(std::size_t threads) {
  return std::make_unique<TbbReservedArena>(threads);
}

std::unique_ptr<SharedArena> SharedArena::make() { return std::make_unique<TbbSharedArena>(); }

std::size_t SharedArena::workers() {
  return std::max<std::size_t>(
             tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism), 1) -
         1;
}

}  // namespace tickloop::detail
