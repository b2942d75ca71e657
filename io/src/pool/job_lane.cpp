#include "pool/job_lane.hpp"

#include <sys/resource.h>

#include <thread>

#include "base/spinning.hpp"
#include "base/start_thread.hpp"

namespace tickloop::detail {

namespace {

/// A job shorter than this has not blocked, and costs less than a wake-up.
constexpr Duration short_job = 25us;
/// After this many short jobs in a row, the next is expected to be short too.
constexpr std::size_t streak = 8;

/// How often the calling thread has slept. Being preempted does not count.
long count_sleeps() noexcept {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

JobLane::JobLane(PoolLane kind, std::size_t limit, const PoolOptions& options,
                 std::unique_ptr<Arena> app_arena)
    : kind_(kind),
      limit_(limit),
      enough_drainers_(kind == PoolLane::cpu ? limit
                                             : std::clamp<std::size_t>(Arena::workers(), 1, 4)),
      arena_([this](Duration time) { return drain(time); }, kind, limit, options,
             std::move(app_arena)),
      threads_(
          kind == PoolLane::cpu ? "tickloop-cpu" : "tickloop-file", limit, [this] { serve(); },
          arena_),
      guard_thread_("tickloop-guard", 1, [this] { guard(); }, arena_) {}

void JobLane::submit(PoolJob& job) noexcept {
  const bool is_default = job.priority == Priority::user_visible;
  job.next_in_lane = incoming_.load(std::memory_order_relaxed);
  while (!incoming_.compare_exchange_weak(job.next_in_lane, &job)) {
  }
  if (!is_default) has_other_priority_.store(true);
  add_drainer();
}

bool JobLane::reserve_drainer() noexcept {
  std::uint64_t drainers = drainers_.load();
  while (drainers % one_drainer == 0 && drainers / one_drainer < limit_) {
    if (drainers_.compare_exchange_weak(drainers, drainers + one_drainer + one_searching))
      return true;
  }
  return false;
}

void JobLane::add_drainer() noexcept {
  if (!reserve_drainer()) return;
  try {
    threads_.wake(shared_from_this());
  } catch (...) {
    if (drainers_.fetch_sub(one_drainer + one_searching) >= 2 * one_drainer) return;
    for (Drainer nobody; PoolJob* job = pop(nobody);) {
      job->fail(std::current_exception());
      job->finish({});
    }
  }
}

void JobLane::serve() noexcept {
  if (kind_ != PoolLane::cpu) return arena_.run(shared_from_this());
  // A CPU job is the user's code, and the threads and programs that it starts inherit the mask.
  sigset_t own_mask;
  pthread_sigmask(SIG_SETMASK, &creators_signal_mask(), &own_mask);
  arena_.run(shared_from_this());
  pthread_sigmask(SIG_SETMASK, &own_mask, nullptr);
}

bool JobLane::drain(Duration limit) noexcept {
  const std::int64_t end = limit == Duration::max() ? INT64_MAX : cycles_after(limit);
  const PoolThread pool_thread;
  thread_local Spinner spinner(true);
  Drainer self;
  {
    const std::scoped_lock lock(ready_mutex_);
    at_work_.push_back(self);
    // Inherit a recent streak of short jobs. Otherwise each new drainer would start the next.
    self.last_end = cycles();
    if (self.last_end - short_at_ < rough_cycles(300us)) self.short_jobs_in_a_row = streak;
  }
  const OnExit leave([&] {
    const std::scoped_lock lock(ready_mutex_);
    self.unlink();
  });
  do {
    do {
      while (PoolJob* job = pop(self)) {
        run(*job, self);
        if (self.last_end > end && has_jobs()) return false;
        if (self.jobs_behind == 0 && self.short_jobs_in_a_row > streak && spinner.is_allowed())
          let_loop_get_ahead();
      }
    } while (spinner.spin([this] { return has_jobs(); }));
    drainers_.fetch_sub(one_drainer + one_searching);
  } while (has_jobs() && reserve_drainer());
  return true;
}

void JobLane::run(PoolJob& job, Drainer& drainer) noexcept {
  using enum Drainer::State;
  const Site previous = drainer.running.load(std::memory_order_relaxed);
  drainer.running.store(job.site(), std::memory_order_relaxed);
  if (limit_ > 1 && drainer.state.load(std::memory_order_relaxed) == searching) {
    drainer.state.store(in_job, std::memory_order_relaxed);
    stop_searching();
  } else if (limit_ > 1 && !drainer.sleeps) {
    drainer.sleeps = count_sleeps();
  }
  const std::int64_t start = cycles();
  if (job.start(previous)) job.execute();
  if (limit_ > 1 && drainer.state.exchange(searching) == in_job) drainers_.fetch_add(one_searching);
  const std::int64_t end = drainer.last_end = cycles();
  look_for_blocking(drainer, end - start);
  const bool was_short = end - start < rough_cycles(short_job);
  drainer.short_jobs_in_a_row = was_short ? drainer.short_jobs_in_a_row + 1 : 0;
  const std::int64_t work_behind =
      std::min(std::exchange(drainer.last_length, end - start), end - start) *
      static_cast<std::int64_t>(drainer.jobs_behind);
  job.finish(was_short && job.priority != Priority::user_blocking
                 ? 1us * (work_behind / rough_cycles(1us))
                 : 0us);
}

// After a job blocks, no job is expected to be short for ten times as long, up to 100 ms. So a lane
// that expects short jobs usually spends at most a tenth of its time blocked.
void JobLane::look_for_blocking(Drainer& drainer, std::int64_t length) noexcept {
  if (length < 2 * rough_cycles(short_job) || !drainer.sleeps) return;
  const long sleeps = count_sleeps();
  if (std::exchange(drainer.sleeps, sleeps) != sleeps)
    wary_until_.store(drainer.last_end + std::min(10 * length, rough_cycles(100ms)),
                      std::memory_order_relaxed);
}

// Pauses briefly, since a drainer that keeps up with a loop steals the queue's cache line from the
// loop for each job.
void JobLane::let_loop_get_ahead() noexcept {
  thread_local AdaptivePause pause;
  const auto count_jobs = [this] {
    const std::scoped_lock lock(ready_mutex_);
    take_incoming();
    return ready_.size();
  };
  pause.if_it_pays(count_jobs, 4, 1500ns);
}

void JobLane::stop_searching() noexcept {
  drainers_.fetch_sub(one_searching);
  if (has_jobs()) add_drainer();
}

void JobLane::take_incoming() noexcept {
  if (has_other_priority_.load(std::memory_order_relaxed)) has_other_priority_.store(false);
  if (incoming_.load() == nullptr) return;
  // Set the flag first, so that `has_jobs` sees the jobs while they are in neither list.
  if (!has_ready_.load(std::memory_order_relaxed)) has_ready_.store(true);
  ready_.add(incoming_.exchange(nullptr));
}

PoolJob* JobLane::pop(Drainer& drainer) noexcept {
  const std::scoped_lock lock(ready_mutex_);
  // Knowing the backlog is worth a cache miss, unless the jobs cost less than the miss.
  const bool looks_ahead = ready_.size() < 32 && drainer.last_length > rough_cycles(1us);
  if (looks_ahead || !ready_.has_default_jobs() ||
      has_other_priority_.load(std::memory_order_relaxed))
    take_incoming();
  PoolJob* job = ready_.pop();
  if (job == nullptr) return nullptr;
  drainer.jobs_behind = ready_.size();
  drainer.has_moved = true;
  if (drainer.short_jobs_in_a_row > streak) short_at_ = drainer.last_end;
  if (ready_.size() == 0) has_ready_.store(false, std::memory_order_relaxed);
  if (enough_drainers_ < limit_ && drainer.short_jobs_in_a_row >= streak &&
      drainer.last_end > wary_until_.load(std::memory_order_relaxed) &&
      drainers_.load(std::memory_order_relaxed) / one_drainer >= enough_drainers_ && has_guard())
    drainer.state.store(Drainer::State::in_short_job, std::memory_order_relaxed);
  return job;
}

bool JobLane::has_guard() noexcept try {
  if (is_guarded_ || ready_.size() == 0) return is_guarded_;
  guard_thread_.wake(shared_from_this());
  return is_guarded_ = true;
} catch (const std::exception&) {
  return false;
}

void JobLane::guard() noexcept {
  for (bool goes_on = true; goes_on;) {
    std::this_thread::sleep_for(1ms);
    std::size_t blocked = 0;
    {
      const std::scoped_lock lock(ready_mutex_);
      goes_on = false;
      at_work_.for_each([&](Drainer& each) {
        auto expected = Drainer::State::in_short_job;
        if (std::exchange(each.has_moved, false)) {
          goes_on = true;
        } else if (each.state.compare_exchange_strong(expected, Drainer::State::in_job)) {
          ++blocked;
        }
      });
      is_guarded_ = goes_on;
    }
    for (; blocked != 0; --blocked) stop_searching();
  }
}

bool JobLane::withdraw(PoolJob& job) noexcept {
  const std::scoped_lock lock(ready_mutex_);
  take_incoming();
  const bool was_queued = ready_.remove(job);
  if (ready_.size() == 0) has_ready_.store(false, std::memory_order_relaxed);
  return was_queued;
}

std::vector<Site> JobLane::running_jobs() const {
  std::vector<Site> sites;
  const std::scoped_lock lock(ready_mutex_);
  at_work_.for_each(
      [&](const Drainer& each) { sites.push_back(each.running.load(std::memory_order_relaxed)); });
  return sites;
}

bool JobLane::has_jobs() const noexcept { return incoming_.load() != nullptr || has_ready_.load(); }

void JobLane::stop() noexcept {
  threads_.stop();
  guard_thread_.stop();
  arena_.stop();
}

}  // namespace tickloop::detail
