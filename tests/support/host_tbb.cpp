#include "support/host_tbb.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_arena.h>

#include <unistd.h>

#include <atomic>
#include <thread>
#include <tickloop/tbb.hpp>

namespace host {

std::shared_ptr<void> limit_parallelism(std::size_t threads) {
  return std::make_shared<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                               threads);
}

std::size_t allowed_width() {
  return tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
}

std::size_t parallel_for_width(std::size_t wanted) {
  std::atomic<std::size_t> arrived = 0;
  std::atomic<std::size_t> narrowest = wanted;
  const auto body = [&](std::size_t) {
    ++arrived;
    for (int tries = 0; arrived < wanted && tries < 10'000; ++tries) usleep(1000);
    if (arrived < wanted) narrowest = arrived.load();
  };
  tbb::task_arena(static_cast<int>(wanted)).execute([&] {
    tbb::parallel_for(std::size_t{0}, wanted, body, tbb::simple_partitioner());
  });
  return narrowest;
}

long parallel_sum(long count) {
  const auto add_range = [](const tbb::blocked_range<long>& range, long sum) {
    for (long value = range.begin(); value != range.end(); ++value) sum += value;
    return sum;
  };
  return tbb::parallel_reduce(tbb::blocked_range<long>(0, count), 0L, add_range,
                              [](long a, long b) { return a + b; });
}

bool nested_for_is_parallel() {
  std::atomic<int> inside = 0;
  std::atomic<bool> met = false;
  const auto body = [&](int) {
    if (++inside == 2) met = true;
    for (int tries = 0; !met && tries < 5000; ++tries) usleep(1000);
    --inside;
  };
  tbb::parallel_for(0, 2, body, tbb::simple_partitioner());
  return met;
}

bool on_a_worker() { return tbb::this_task_arena::current_thread_index() > 0; }

bool inside_arena() { return tbb::this_task_arena::current_thread_index() >= 0; }

namespace {

constexpr int odd_width = 37;

tbb::task_arena& odd_arena() {
  static tbb::task_arena arena(odd_width, odd_width - 1);
  return arena;
}

}  // namespace

void wait_inside_own_arena(const std::function<void()>& function) {
  tbb::task_group frame;
  std::atomic<bool> begun = false;
  odd_arena().enqueue(frame.defer([&] { begun = true, usleep(50'000); }));
  while (!begun) usleep(100);
  odd_arena().execute([&] { function(), frame.wait(); });
}

tickloop::WorkerPool pool_in_own_arena() { return tickloop::pool_in_arena(odd_arena()); }

void while_an_arena_is_full(const std::function<void(const tickloop::WorkerPool&)>& function) {
  tbb::task_arena arena(2);
  const tickloop::WorkerPool pool = tickloop::pool_in_arena(arena);
  std::atomic<int> inside = 0;
  std::atomic<bool> over = false;
  const auto hold = [&](int /*index*/) {
    for (++inside; !over;) usleep(100);
  };
  const std::jthread caller([&] { arena.execute([&] { tbb::parallel_for(0, 2, hold); }); });
  while (inside != 2) usleep(100);
  function(pool);
  over = true;
}

bool inside_own_arena() { return tbb::this_task_arena::max_concurrency() == odd_width; }

}  // namespace host
