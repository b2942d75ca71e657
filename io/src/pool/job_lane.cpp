#include "pool/job_lane.hpp"

#include "base/spinning.hpp"
#include "base/start_thread.hpp"

namespace tickloop::detail {

JobLane::JobLane(PoolLane kind, std::size_t limit, std::unique_ptr<Arena> host_arena)
    : kind_(kind),
      limit_(limit),
      arena_([this](Duration time) { return drain(time); }, limit, kind == PoolLane::cpu,
             std::move(host_arena)),
      threads_(kind == PoolLane::cpu ? "tickloop-cpu" : "tickloop-file", limit,
               [this] { serve(); }) {}

void JobLane::submit(PoolJob& job) noexcept {
  job.next_in_lane = incoming_.load(std::memory_order_relaxed);
  while (!incoming_.compare_exchange_weak(job.next_in_lane, &job)) {
  }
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
    while (PoolJob* job = pop()) {
      job->fail(std::current_exception());
      job->finish();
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
  }
  const OnExit leave([&] {
    const std::scoped_lock lock(ready_mutex_);
    self.unlink();
  });
  do {
    do {
      while (PoolJob* job = pop()) {
        run(*job, self);
        if (end != INT64_MAX && cycles() > end && has_jobs()) return false;
      }
    } while (spinner.spin([this] { return has_jobs(); }));
    drainers_.fetch_sub(one_drainer + one_searching);
  } while (has_jobs() && reserve_drainer());
  return true;
}

void JobLane::run(PoolJob& job, Drainer& drainer) noexcept {
  const Site previous = drainer.running.load(std::memory_order_relaxed);
  drainer.running.store(job.site(), std::memory_order_relaxed);
  if (job.start(previous) && !job.try_quickly()) {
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

void JobLane::take_incoming() noexcept {
  if (incoming_.load(std::memory_order_relaxed) == nullptr) return;
  // First, so that `has_jobs` sees the jobs while they are in neither list.
  has_ready_.store(true);
  List<PoolJob, JobLane> newer;
  for (PoolJob* job = incoming_.exchange(nullptr); job != nullptr; job = job->next_in_lane) {
    job->prefetch();
    newer.push_front(*job);
  }
  ready_.splice(newer);
}

PoolJob* JobLane::pop() noexcept {
  const std::scoped_lock lock(ready_mutex_);
  if (ready_.empty()) take_incoming();
  if (ready_.empty()) return nullptr;
  PoolJob* job = &ready_.pop_front();
  if (ready_.empty()) has_ready_.store(false, std::memory_order_relaxed);
  return job;
}

bool JobLane::withdraw(PoolJob& job) noexcept {
  const std::scoped_lock lock(ready_mutex_);
  take_incoming();
  if (!job.LinkFor<JobLane>::linked()) return false;
  job.LinkFor<JobLane>::unlink();
  if (ready_.empty()) has_ready_.store(false, std::memory_order_relaxed);
  return true;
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
  arena_.stop();
}

}  // namespace tickloop::detail
