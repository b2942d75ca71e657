#include "pool/job_lane.hpp"

#include <thread>

#include "tickloop/detail/spinning.hpp"

namespace tickloop::detail {

namespace {

/// A lane whose task a busy oneTBB has not yet run frees itself later. Until then only oneTBB's own
/// memory points to it, which a leak checker cannot see.
void keep_reachable(std::weak_ptr<JobLane> lane) {
  static auto* const mutex = new std::mutex;
  static auto* const lanes = new std::vector<std::weak_ptr<JobLane>>;
  const std::scoped_lock lock(*mutex);
  std::erase_if(*lanes, [](const auto& each) { return each.expired(); });
  lanes->push_back(std::move(lane));
}

}  // namespace

JobLane::JobLane(const char* name, std::size_t limit, std::size_t own_threads,
                 std::unique_ptr<SharedArena> shared_arena)
    : limit_(limit),
      shared_arena_(std::move(shared_arena)),
      threads_(name, own_threads, [](void* lane) { static_cast<JobLane*>(lane)->drain(); }, this) {}

void JobLane::submit(PoolJob& job) noexcept {
  job.next_in_lane = incoming_.load(std::memory_order_relaxed);
  while (!incoming_.compare_exchange_weak(job.next_in_lane, &job)) {
  }
  add_drainer();
}

bool JobLane::enlist_drainer() noexcept {
  std::uint64_t drainers = drainers_.load();
  while (drainers % one_drainer == 0 && drainers / one_drainer < limit_) {
    if (drainers_.compare_exchange_weak(drainers, drainers + one_drainer + one_searching))
      return true;
  }
  return false;
}

void JobLane::add_drainer() noexcept {
  if (!enlist_drainer()) return;
  try {
    // Work that is enqueued while oneTBB has no workers can leave one spinning for good.
    if (shared_arena_ && SharedArena::workers() > 0) {
      enqueue_drainer();
    } else {
      threads_.wake(shared_from_this());
    }
  } catch (...) {
    if (drainers_.fetch_sub(one_drainer + one_searching) >= 2 * one_drainer) return;
    while (PoolJob* job = pop()) {
      job->fail(std::current_exception());
      job->hand_back();
    }
  }
}

void JobLane::enqueue_drainer() {
  const std::scoped_lock lock(tasks_mutex_);
  shared_arena_->enqueue(
      [](void* argument) {
        auto& lane = *static_cast<JobLane*>(argument);
        std::shared_ptr<JobLane> last;
        // Partner: `enlist_drainer`. ThreadSanitizer cannot see the hand-over inside oneTBB.
        static_cast<void>(lane.drainers_.load(std::memory_order_acquire));
        lane.drain();
        const std::scoped_lock done(lane.tasks_mutex_);
        if (--lane.tasks_ == 0) last = std::move(lane.self_);
      },
      this);
  if (tasks_++ == 0) self_ = shared_from_this();
  woke_a_thread = true;
}

void JobLane::drain() noexcept {
  const PoolThread pool_thread;
  thread_local Spinner spinner(true);
  do {
    do {
      run_all(spinner.allowed());
    } while (spinner.spin([this] { return has_jobs(); }));
    drainers_.fetch_sub(one_drainer + one_searching);
  } while (has_jobs() && enlist_drainer());
}

// Each look at the queue takes a cache line from the loop that fills it. After a crowd of jobs more
// are likely, so the next look is put off, and finds several.
void JobLane::run_all(bool may_pause) noexcept {
  constexpr std::size_t crowd = 8;
  std::size_t in_a_row = 0;
  std::int64_t next_look = 0;
  while (true) {
    const bool must_look = ready_.load(std::memory_order_relaxed) == nullptr;
    if (must_look && std::exchange(in_a_row, 0) >= crowd && may_pause) pause_until(next_look);
    PoolJob* job = pop();
    if (job == nullptr) return;
    if (++in_a_row == crowd) next_look = cycles_after(std::chrono::microseconds(3));
    run(*job);
  }
}

void JobLane::run(PoolJob& job) noexcept {
  if (job.start() && !job.try_quickly()) {
    const bool could_have_help = limit_ > 1;
    if (could_have_help) {
      drainers_.fetch_sub(one_searching);
      if (has_jobs()) add_drainer();
    }
    job.execute();
    if (could_have_help) drainers_.fetch_add(one_searching);
  }
  job.finish();
}

PoolJob* JobLane::pop() noexcept {
  const std::scoped_lock lock(ready_mutex_);
  PoolJob* first = ready_.load(std::memory_order_relaxed);
  if (first == nullptr) {
    if (incoming_.load(std::memory_order_relaxed) == nullptr) return nullptr;
    // The jobs are in neither list for a moment, but the caller is searching and will look again.
    for (PoolJob* job = incoming_.exchange(nullptr); job != nullptr;) {
      job->prefetch();
      PoolJob* older = std::exchange(job->next_in_lane, first);
      first = std::exchange(job, older);
    }
  }
  ready_.store(first->next_in_lane, std::memory_order_release);  // Partner: `has_jobs`.
  return first;
}

bool JobLane::has_jobs() const noexcept {
  return ready_.load() != nullptr || incoming_.load() != nullptr;
}

void JobLane::stop() noexcept {
  threads_.stop();
  // A task that outlived `main` would run during static destruction.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  std::unique_lock lock(tasks_mutex_);
  while (tasks_ != 0 && std::chrono::steady_clock::now() < deadline) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(20));
    lock.lock();
  }
  if (tasks_ != 0) keep_reachable(weak_from_this());
}

}  // namespace tickloop::detail
