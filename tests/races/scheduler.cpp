#include "races/scheduler.hpp"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <tickloop/random.hpp>

namespace scheduler {
namespace {

struct Thread {
  const void* blocked_on = nullptr;
  bool finished = false;
  /// It runs again only when every thread that could run has been preempted too.
  bool preempted = false;
};

constexpr std::size_t nobody = ~std::size_t{0};

std::mutex mutex;
std::condition_variable turn_changed;
std::vector<Thread> threads;
std::size_t running = nobody;
std::uint64_t current_seed = 0;
tickloop::Random dice(0);
double switch_chance = 0;
double long_chance = 0;
thread_local std::size_t self = nobody;

void hand_over() {
  std::vector<std::size_t> ready;
  for (std::size_t index = 0; index < threads.size(); ++index) {
    if (!threads[index].finished && threads[index].blocked_on == nullptr) ready.push_back(index);
  }
  if (ready.empty() && !std::ranges::all_of(threads, &Thread::finished))
    fail("a wake-up was lost: every thread is blocked");
  const auto is_preempted = [](std::size_t index) { return threads[index].preempted; };
  if (!std::ranges::all_of(ready, is_preempted)) std::erase_if(ready, is_preempted);
  running = ready.empty() ? nobody : ready[dice.below(ready.size())];
  turn_changed.notify_all();
}

void wait_for_turn(std::unique_lock<std::mutex>& lock) {
  turn_changed.wait(lock, [] { return running == self; });
  threads[self].preempted = false;
}

void switch_threads(bool for_long) {
  std::unique_lock lock(mutex);
  threads[self].preempted = for_long;
  hand_over();
  wait_for_turn(lock);
}

}  // namespace

void fail(const char* what) {
  std::printf("seed %lu: %s\n", current_seed, what);
  static_cast<void>(std::fflush(stdout));
  std::_Exit(1);
}

void step() {
  if (self != nobody && dice.chance(switch_chance)) switch_threads(dice.chance(long_chance));
}

void step_before_sleep() {
  if (self != nobody && dice.chance(0.5)) switch_threads(long_chance != 0);
}

void block_on(const void* address) {
  if (self == nobody) return;
  std::unique_lock lock(mutex);
  threads[self].blocked_on = address;
  hand_over();
  wait_for_turn(lock);
}

void wake(const void* address) {
  for (Thread& thread : threads) {
    if (thread.blocked_on == address) thread.blocked_on = nullptr;
  }
}

void run(std::uint64_t seed, const std::vector<std::function<void()>>& bodies) {
  // Handing over is many times quicker on one CPU.
  cpu_set_t one{};
  CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
  sched_setaffinity(0, sizeof one, &one);

  current_seed = seed;
  dice = tickloop::Random(seed);
  // Some faults need many switches, and others need one thread to get far ahead.
  switch_chance = 0.02 + 0.3 * dice.fraction() * dice.fraction();
  long_chance = dice.chance(0.5) ? 0.3 * dice.fraction() : 0;
  threads.assign(bodies.size(), {});
  std::vector<std::jthread> real;
  const std::scoped_lock all_started(mutex);
  for (const auto& body : bodies) {
    real.emplace_back([&body, index = real.size()] {
      self = index;
      std::unique_lock lock(mutex);
      wait_for_turn(lock);
      lock.unlock();
      body();
      lock.lock();
      threads[self].finished = true;
      hand_over();
      self = nobody;
    });
  }
  hand_over();
}

}  // namespace scheduler
