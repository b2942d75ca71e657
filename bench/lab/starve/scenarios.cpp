#include "lab/starve/scenarios.hpp"

#include <thread>

#include "lab/session.hpp"
#include "lab/stress/tally.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

bool before(tl::TimePoint end) { return std::chrono::steady_clock::now() < end && !interrupted(); }

void compute_until(tl::TimePoint end) {
  while (before(end)) {
  }
}

void block_until(tl::TimePoint end) {
  while (before(end)) std::this_thread::sleep_for(5ms);
}

void recurse_in_microtasks(Stage& stage) {
  spin_for(2us);
  if (stage.goes_on()) stage.loop.queue_microtask([&stage] { recurse_in_microtasks(stage); });
}

void recurse_in_ticks(Stage& stage) {
  spin_for(2us);
  if (stage.goes_on()) stage.loop.next_tick([&stage] { recurse_in_ticks(stage); });
}

void recurse_urgently(Stage& stage) {
  spin_for(20us);
  if (stage.goes_on())
    stage.loop.post([&stage] { recurse_urgently(stage); }, tl::Priority::user_blocking);
}

tl::Promise<void> work_and_yield(Stage& stage, tl::Duration chunk) {
  while (stage.goes_on()) {
    spin_for(chunk);
    co_await tl::yield();
  }
}

void flood(Stage& stage, tl::Priority priority) {
  const auto task = [] { spin_for(interrupted() ? 0us : 50us); };
  for (auto left = stage.end - stage.loop.now(); left > 0ns; left -= 50us)
    stage.loop.post(task, priority);
}

void fill_the_pool(Stage& stage) {
  for (std::size_t count = 0; count < stage.cpu_threads; ++count)
    stage.io.offload(compute_until, stage.end);
}

tl::Promise<void> offload_in_chunks(Stage& stage) {
  while (stage.goes_on()) co_await stage.io.offload(spin_for, 500us);
}

void share_the_pool(Stage& stage) {
  for (std::size_t count = 0; count < stage.cpu_threads; ++count) offload_in_chunks(stage);
}

void post_long_task(Stage& stage) {
  stage.loop.post([&stage] { compute_until(stage.end); });
}

void post_blocking_call(Stage& stage) {
  stage.loop.post([&stage] { block_until(stage.end); });
}

const std::array all_scenarios{
    Scenario{"microtasks", "A microtask queues itself", "co_await tl::yield() between steps",
             recurse_in_microtasks, [](Stage& stage) { work_and_yield(stage, 2us); }},
    Scenario{"next-tick",
             "A next_tick callback queues itself",
             "a checkpoint_budget of 100",
             recurse_in_ticks,
             recurse_in_ticks,
             {.checkpoint_budget = 100}},
    Scenario{"long-task", "One task computes", "chunks of 500 us", post_long_task,
             [](Stage& stage) { work_and_yield(stage, 500us); }},
    Scenario{"blocking-call", "One task sleeps", "offload it to a pool of its own",
             post_blocking_call,
             [](Stage& stage) { stage.spare_io.offload(block_until, stage.end); }},
    Scenario{"task-flood",
             "Tasks of 50 us are posted all at once",
             "post them as background, with a phase_cap of 8",
             [](Stage& stage) { flood(stage, tl::Priority::user_visible); },
             [](Stage& stage) { flood(stage, tl::Priority::background); },
             {.phase_cap = 8}},
    Scenario{"priority-flood",
             "A user_blocking task posts itself",
             "a phase_cap of 8",
             recurse_urgently,
             recurse_urgently,
             {.phase_cap = 8}},
    Scenario{"full-pool", "Long jobs take every CPU thread of the pool",
             "jobs of 500 us, one after another", fill_the_pool, share_the_pool},
};

}  // namespace

bool Stage::goes_on() const { return before(end); }

std::span<const Scenario> scenarios() { return all_scenarios; }

}  // namespace tickloop::lab
