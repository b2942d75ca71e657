#include "tickloop/detail/pool/arena.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <oneapi/tbb/task_scheduler_observer.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/cpu_quota.hpp"
#include "base/process.hpp"
#include "port/port.hpp"
#include "tickloop/detail/base/on_exit.hpp"

// Defined only in a program that has LeakSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)

namespace tickloop::detail {
namespace {

struct Visitors final : tbb::task_scheduler_observer {
  using task_scheduler_observer::task_scheduler_observer;
  ~Visitors() override { observe(false); }

  void start() {
    // oneTBB frees its record of an observer with the arena, which a worker can keep until the
    // process ends. The arena is in oneTBB's own memory, where LeakSanitizer would not find the
    // pointer.
    if (__lsan_disable != nullptr) __lsan_disable();
    const OnExit enable([] {
      if (__lsan_enable != nullptr) __lsan_enable();
    });
    observe(true);
  }
  void on_scheduler_entry(bool is_worker) override {
    inside.fetch_add(1, std::memory_order_relaxed);
    if (is_worker) workers.fetch_add(1, std::memory_order_relaxed);
  }
  void on_scheduler_exit(bool /*is_worker*/) override {
    inside.fetch_sub(1, std::memory_order_relaxed);
  }

  std::atomic<int> inside{0};
  std::atomic<std::size_t> workers{0};
};

/// A type local to this file, so that the linker cannot substitute instrumented copies of its
/// functions.
struct PrivateArena : tbb::task_arena {
  using task_arena::task_arena;
};

class TbbArena final : public Arena {
 public:
  explicit TbbArena(tbb::task_arena& existing) : arena_(existing) { visitors_.start(); }
  TbbArena(std::size_t own_threads, std::size_t workers)
      : own_(std::in_place, static_cast<int>(own_threads + workers),
             static_cast<unsigned>(own_threads)),
        arena_(*own_) {
    arena_.initialize();
    if (workers != 0) visitors_.start();
  }

  void execute(Function function, void* argument) override {
    arena_.execute([=] { tbb::task_group().run_and_wait([=] { isolated(function, argument); }); });
  }
  void enqueue(Function function, void* argument) override {
    arena_.enqueue([=] { isolated(function, argument); });
  }
  void start_workers() override {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    const auto threads = static_cast<int>(workers()) + 1;
    std::atomic<int> arrived = 0;
    const auto meet = [&](int /*index*/) {
      for (++arrived; arrived < threads && std::chrono::steady_clock::now() < end;) usleep(100);
    };
    arena_.execute([&] { tbb::parallel_for(0, threads, meet, tbb::simple_partitioner()); });
  }
  std::size_t worker_visits() const noexcept override {
    return visitors_.workers.load(std::memory_order_relaxed);
  }
  bool is_full() const noexcept override {
    return visitors_.inside.load(std::memory_order_relaxed) >= arena_.max_concurrency();
  }

 private:
  // Without isolation, a job that waits in a `parallel_for` could run another job on its stack.
  static void isolated(Function function, void* argument) {
    tbb::this_task_arena::isolate([=] { function(argument); });
  }

  std::optional<PrivateArena> own_;
  tbb::task_arena& arena_;
  Visitors visitors_{arena_};
};

// oneTBB's finaliser destroys its global settings while other threads may still read them, and
// crashes if one of its workers called `exit`. `finish_exit` runs after the program's static
// destructors and before that finaliser. It blocks other threads at `settings_gate`, and ends the
// process if it runs on a worker.

std::recursive_timed_mutex settings_gate;
constinit std::optional<int> status_of_workers_exit;

void notice_exit_on_a_worker() {
  if (gettid() == getpid() || !process_is_exiting() ||
      tbb::this_task_arena::current_thread_index() < 0)
    return;
  on_exit([](int status, void* /*none*/) { status_of_workers_exit = status; }, nullptr);
}

[[gnu::destructor(101)]] void finish_exit() noexcept {
  finish_writes_if_exiting();  // For static objects older than the first loop.
  // Use a timeout: after a fork, the thread that holds the mutex may not exist.
  if (process_is_exiting()) static_cast<void>(settings_gate.try_lock_for(std::chrono::seconds(1)));
  if (!status_of_workers_exit) return;
  static_cast<void>(std::fflush(nullptr));
  _exit(*status_of_workers_exit);
}

}  // namespace

std::unique_ptr<Arena> Arena::make(std::size_t own_threads, std::size_t workers) {
  const std::scoped_lock lock(settings_gate);
  return std::make_unique<TbbArena>(own_threads, workers);
}

std::unique_ptr<Arena> Arena::of_application(void* task_arena) {
  const std::scoped_lock lock(settings_gate);
  return std::make_unique<TbbArena>(*static_cast<tbb::task_arena*>(task_arena));
}

void Arena::reset_task() noexcept {
  tbb::task_group_context* context = tbb::task::current_context();
  if (context != nullptr && context->is_group_execution_cancelled()) context->reset();
  std::fesetenv(FE_DFL_ENV);
}

std::size_t Arena::workers() {
  [[maybe_unused]] static const int registered = [] {
    const int result = std::atexit(notice_exit_on_a_worker);
    watch_for_exit();
    return result;
  }();
  const std::scoped_lock lock(settings_gate);
  const auto allowed = static_cast<double>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
  return static_cast<std::size_t>(std::max(std::min(allowed, std::ceil(cpu_quota())), 1.0)) - 1;
}

}  // namespace tickloop::detail
