#include "pool/lane_arena.hpp"

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "base/process.hpp"
#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/detail/promise/context.hpp"

namespace tickloop::detail {
namespace {

/// Several times what it takes to wake or start a worker that is free.
constexpr Duration offer_time = 2ms;

/// A lane whose task a busy oneTBB has not yet run frees itself later. Until then only oneTBB's own
/// memory points to it, which a leak checker cannot see.
void keep_reachable(std::weak_ptr<void> lane) {
  static auto* const mutex = new std::mutex;
  static auto* const lanes = new std::vector<std::weak_ptr<void>>;
  const std::scoped_lock lock(*mutex);
  std::erase_if(*lanes, [](const auto& each) { return each.expired(); });
  lanes->push_back(std::move(lane));
}

}  // namespace

LaneArena::LaneArena(std::function<void()> work, std::size_t own_threads, bool may_use_workers,
                     std::unique_ptr<Arena> host_arena)
    : work_(std::move(work)),
      own_threads_(own_threads),
      may_use_workers_(may_use_workers),
      in_host_arena_(host_arena != nullptr),
      arena_(std::move(host_arena)),
      has_room_for_workers_(in_host_arena_) {}

void LaneArena::run(const std::shared_ptr<void>& owner) noexcept {
  try {
    std::unique_lock lock(mutex_);
    if (!arena_) {
      // oneTBB prints a warning if an arena asks for more workers than there are.
      const std::size_t workers = may_use_workers_ ? Arena::workers() : 0;
      arena_ = Arena::make(own_threads_, workers);
      has_room_for_workers_ = workers != 0;
    }
    if (hand_to_worker(lock, owner)) return;
    ++own_threads_at_work_;
    lock.unlock();
    const OnExit leave([&] {
      lock.lock();
      --own_threads_at_work_;
    });
    run_here();
  } catch (const std::exception&) {
    work_();  // Entering an arena can fail, and the work must not be lost.
  }
}

// In a full arena oneTBB gives the call to any thread that is inside, which may be a loop's.
void LaneArena::run_here() {
  struct Call {
    const std::function<void()>& work;
    std::atomic<bool> done;
  } call{work_, {}};
  const auto attempt = [](void* argument) {
    auto& [work, done] = *static_cast<Call*>(argument);
    if (done.load() || current_context != nullptr) return;
    work();
    done.store(true);
  };
  call.done.store(false);
  for (arena_->execute(attempt, &call); !call.done.load(); arena_->execute(attempt, &call))
    std::this_thread::sleep_for(offer_time);
}

bool LaneArena::hand_to_worker(std::unique_lock<std::mutex>& lock,
                               const std::shared_ptr<void>& owner) {
  // A lone job is cheapest here, but the reserved slots of the host's arena are meant for the host.
  const bool wanted = in_host_arena_ || own_threads_at_work_ != 0;
  // Besides being of no use, a task that is enqueued without workers can leave oneTBB spinning.
  if (!wanted || !has_room_for_workers_ || tasks_running_ + offers_ >= Arena::workers())
    return false;
  if (++offers_ > tasks_queued_) {
    ++tasks_queued_;
    used_workers_ = true;
    owner_ = owner;
    try {
      arena_->enqueue([](void* self) { static_cast<LaneArena*>(self)->take_offer(); }, this);
    } catch (const std::exception&) {
      --offers_;  // No worker could be started, but the task has been queued all the same.
      return false;
    }
  }
  const bool taken = changed_.wait_for(lock, offer_time, [this] { return taken_ != 0; });
  --(taken ? taken_ : offers_);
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
    work_();
    lock.lock();
    --tasks_running_;
  }
  if (tasks_queued_ + tasks_running_ != 0) return;
  last = std::move(owner_);
  changed_.notify_all();
}

void LaneArena::stop() noexcept {
  std::unique_lock lock(mutex_);
  if (!used_workers_) return;
  // A task that outlived `main` would run during static destruction.
  if (!changed_.wait_for(lock, 100ms, [this] { return !owner_; })) keep_reachable(owner_);
  lock.unlock();
  pin_module();  // Nothing tells when a worker has left the last instruction of a task.
}

}  // namespace tickloop::detail
