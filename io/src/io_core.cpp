#include "io_core.hpp"

#include <thread>

#include "tickloop/detail/cancellation.hpp"

namespace tickloop::detail {
namespace {

/// A task that the timer lane holds until its time.
class Arrival final : public PoolJob {
 public:
  Arrival(TaskInit task, Site site) { task.fill(task_, site); }
  Arrival(const Arrival&) = delete;
  Arrival& operator=(const Arrival&) = delete;
  ~Arrival() override {
    if (!settled_) task_.destroy();
  }

  [[nodiscard]] std::string describe() const override { return "a message in flight"; }

 private:
  void work() override {}
  void settle(const std::exception_ptr& reason) override {
    settled_ = true;
    reason ? task_.destroy() : task_.run();
  }

  Task task_{};
  bool settled_ = false;
};

}  // namespace

IoCore::IoCore(Engine& engine, std::shared_ptr<Lanes> lanes, IoOptions options)
    : lanes_(std::move(lanes)), options_(options), bell_(engine) {
  attach(engine, Site(), false);
  add_alarm(engine, *this);
}

Engine& IoCore::live_engine() const {
  if (engine() == nullptr) misuse("this Io, or its Loop, has been destroyed");
  return *engine();
}

void IoCore::adopt(PoolJob& job, PoolLane lane, Site site) {
  job.begin(live_engine(), lane, site);
  job.entry.job = &job;
  jobs_.push_back(job.entry);
}

void IoCore::submit(std::unique_ptr<PoolJob> job, PoolLane lane, State* promise,
                    const std::stop_token& stop, Site site) {
  adopt(*job, lane, site);
  if (promise != nullptr)
    cancel_on(
        stop, *promise, [&] { return job->describe(); }, [raw = job.get()] { raw->cancel(); },
        site);
  (lane == PoolLane::cpu ? lanes_->cpu : lanes_->files)->submit(*job.release());
}

void IoCore::deliver_at(TimePoint time, TaskInit task, Site site) {
  if (is_simulated(live_engine())) {
    run_as_io_at(*engine(), time, task, site);
    return;
  }
  auto arrival = std::make_unique<Arrival>(task, site);
  adopt(*arrival, PoolLane::timers, site);
  arrival->set_referenced(false);
  lanes_->timers->hand_back_at(*arrival, time);
  static_cast<void>(arrival.release());  // NOLINT(bugprone-unused-return-value): the lane has it
}

void IoCore::close() noexcept {
  if (engine() == nullptr) return;
  remove_alarm(*engine(), *this);
  detach();
  while (!dependents.empty()) dependents.pop_front().on_io_closed();
  if (!lanes_->forked()) lanes_->timers->forget(bell_);
  wind_down(later(std::chrono::steady_clock::now(), Delay(options_.grace).length()));
  lanes_.reset();
}

void IoCore::wind_down(TimePoint deadline) noexcept {
  // In a child of `fork` the pool's threads are gone, and may have taken its locks with them.
  const bool has_threads = !lanes_->forked();
  jobs_.for_each([=](PoolJob::Entry& entry) { entry.job->cancel(has_threads); });
  while (!jobs_.empty()) {
    PoolJob& job = *jobs_.pop_front().job;
    job.cancel(has_threads);  // The release of an earlier job may have started this one.
    while (has_threads && job.running() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (!job.running()) job.release();
  }
}

}  // namespace tickloop::detail
