#include "pool/lane_arena.hpp"

#include <atomic>
#include <chrono>
#include <vector>

#include "base/process.hpp"
#include "tickloop/detail/promise/context.hpp"

namespace tickloop::detail {
namespace {

/// Several times what it takes to wake or start a worker that is free.
constexpr Duration offer_time = 2ms;

/// A lane is freed only after a busy oneTBB has run its pending task. Until then only oneTBB's own
/// memory points to the lane, and a leak checker cannot see that pointer.
void keep_reachable(std::weak_ptr<void> lane) {
  static auto* const mutex = new std::mutex;
  static auto* const lanes = new std::vector<std::weak_ptr<void>>;
  const std::scoped_lock lock(*mutex);
  std::erase_if(*lanes, [](const auto& each) { return each.expired(); });
  lanes->push_back(std::move(lane));
}

}  // namespace

LaneArena::LaneArena(Work work, PoolLane lane, std::size_t own_threads, const PoolOptions& options,
                     std::unique_ptr<Arena> app_arena)
    : work_(std::move(work)),
      lane_(lane),
      own_threads_(own_threads),
      on_thread_start_(options.on_thread_start),
      app_arena_(std::move(app_arena)),
      shared_arena_(app_arena_.get()) {}

void LaneArena::live_in(const std::function<void()>& life) noexcept {
  bool has_begun = false;
  auto begin = [&]() noexcept {
    has_begun = true;
    if (on_thread_start_) on_thread_start_(lane_);
    life();
  };
  try {
    std::unique_lock lock(mutex_);
    if (!own_arena_) {
      // oneTBB prints a warning if an arena asks for more workers than there are.
      const std::size_t workers = lane_ == PoolLane::cpu ? Arena::workers() : 0;
      own_arena_ = Arena::make(own_threads_ + (lane_ == PoolLane::files ? 1 : 0), workers);
      // With an `on_thread_start` hook, offer nothing: workers would lack the hook's settings.
      if (workers != 0 && !app_arena_ && !on_thread_start_) shared_arena_ = own_arena_.get();
      if (workers != 0 && on_thread_start_) own_arena_->start_workers();
    }
    lock.unlock();
    own_arena_->execute([](void* call) { (*static_cast<decltype(begin)*>(call))(); }, &begin);
  } catch (const std::exception&) {
    if (!has_begun) begin();  // Entering an arena can fail, and the work must not be lost.
  }
}

void LaneArena::run(const std::shared_ptr<void>& keep_alive) noexcept {
  if (app_arena_) {
    wait_began_.store(std::chrono::steady_clock::now(), std::memory_order_relaxed);
    wait_ended_.store(never, std::memory_order_relaxed);
  }
  std::unique_lock lock(mutex_);
  // The reserved slots of the application's arena are meant for its own threads.
  for (bool offer = app_arena_ || own_threads_at_work_ != 0;
       !offer || !hand_to_worker(lock, keep_alive);
       offer = time_before_offer() != Duration::max()) {
    const Duration limit = time_before_offer();
    ++own_threads_at_work_;
    lock.unlock();
    const bool has_finished = run_here(limit);
    Arena::reset_task();
    lock.lock();
    --own_threads_at_work_;
    if (has_finished) return;
  }
}

bool LaneArena::do_work(Duration limit) noexcept {
  if (wait_ended_.load(std::memory_order_relaxed) == never)
    wait_ended_.store(std::chrono::steady_clock::now(), std::memory_order_relaxed);
  return work_(limit);
}

Duration LaneArena::time_before_offer() const noexcept {
  // Workers that entered without an offer are running the jobs' own parallel algorithms, which need
  // this thread too.
  if (shared_arena_ == nullptr || (!app_arena_ && own_arena_->worker_visits() > tasks_enqueued_))
    return Duration::max();
  return 5ms * (1 << 2 * declined_);
}

// If the arena is full, oneTBB queues the call for a thread inside it, which may be a loop's
// thread. So the work stays in the private arena while the application's is full.
bool LaneArena::run_here(Duration limit) noexcept {
  enum class Progress : std::uint8_t { not_begun, stopped, finished };
  struct Call {
    LaneArena& lane;
    Duration limit;
    std::atomic<Progress> progress;
  } call{*this, limit, {}};
  const auto attempt = [](void* argument) {
    auto& [lane, time, progress] = *static_cast<Call*>(argument);
    if (progress.load() != Progress::not_begun || current_context != nullptr) return;
    progress.store(lane.do_work(time) ? Progress::finished : Progress::stopped);
  };
  if (!app_arena_ || app_arena_->is_full()) return do_work(limit);
  call.progress.store(Progress::not_begun);
  try {
    app_arena_->execute(attempt, &call);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is done below
  }
  return call.progress.load() == Progress::not_begun ? do_work(limit)
                                                     : call.progress.load() == Progress::finished;
}

bool LaneArena::hand_to_worker(std::unique_lock<std::mutex>& lock,
                               const std::shared_ptr<void>& keep_alive) {
  // A task that is enqueued without workers is useless, and can also leave oneTBB spinning.
  if (shared_arena_ == nullptr || tasks_running_ + offers_ >= Arena::workers()) return false;
  if (++offers_ > tasks_queued_) {
    ++tasks_queued_;
    ++tasks_enqueued_;
    used_workers_ = true;
    keep_alive_ = keep_alive;
    try {
      shared_arena_->enqueue([](void* self) { static_cast<LaneArena*>(self)->take_offer(); }, this);
    } catch (const std::exception&) {
      --offers_;  // No worker could be started, but the task has been queued all the same.
      return false;
    }
  }
  const bool taken = changed_.wait_for(lock, offer_time, [this] { return taken_ != 0; });
  --(taken ? taken_ : offers_);
  declined_ = taken ? 0 : std::min(declined_ + 1, 4);
  return taken;
}

void LaneArena::take_offer() noexcept {
  static_cast<void>(used_workers_.load());  // Partner: `hand_to_worker`.
  std::shared_ptr<void> last;
  std::unique_lock lock(mutex_);
  --tasks_queued_;
  if (offers_ != 0 && current_context == nullptr) {
    --offers_;
    ++taken_;
    ++tasks_running_;
    changed_.notify_all();
    lock.unlock();
    do_work(Duration::max());
    lock.lock();
    --tasks_running_;
  }
  if (tasks_queued_ + tasks_running_ != 0) return;
  last = std::move(keep_alive_);
  changed_.notify_all();
}

void LaneArena::stop() noexcept {
  std::unique_lock lock(mutex_);
  if (!used_workers_) return;
  // A task that outlived `main` would run during static destruction.
  if (!changed_.wait_for(lock, 100ms, [this] { return !keep_alive_; })) keep_reachable(keep_alive_);
  lock.unlock();
  pin_module();  // A worker may still be returning from a task, and we cannot tell.
}

}  // namespace tickloop::detail
