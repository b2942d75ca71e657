#include "tickloop/io.hpp"

#include "base/process.hpp"
#include "pool/io_core.hpp"
#include "promise/origin.hpp"

namespace tickloop {
namespace detail {
namespace {

/// The pool job of an `offload` or a `blocking`.
class CpuJob final : public PoolJob {
 public:
  explicit CpuJob(std::unique_ptr<CpuWork> work) noexcept : work_(std::move(work)) {}
  ~CpuJob() override {
    if (job_time_timer_ != TimerId{}) clear_timer(job_time_timer_);
  }

  std::string describe() const override { return name(); }
  bool borrows() const noexcept override { return true; }

 private:
  const char* name() const noexcept { return lane() == PoolLane::cpu ? "offload" : "blocking"; }

  // A simulated host's job first waits for its simulated duration, and then runs while the clock
  // stands still.
  void join_queues() override {
    HostOwner* host = current_owner().host();
    if (host == nullptr) return;
    context_.host = host->shared_from_this();
    const std::optional<Duration> time = host->job_time();
    if (!time) return;
    const auto go_on = [this] {
      job_time_timer_ = {};
      remove_prerequisite();
    };
    job_time_timer_ = run_as_io_at(later(loop_time(), *time), TaskInit(go_on), site());
    add_prerequisite();
  }

  void work() override {
    const OnExit leave([outer = std::exchange(running_job, &context_)] { running_job = outer; });
    const EnteredLocals values(locals_);
    work_->run();
  }
  PromiseState* find_job(int /*hops*/) const noexcept override {
    return lane() == PoolLane::cpu ? promise() : nullptr;
  }
  void interrupt() noexcept override { context_.interrupt(); }
  void release() noexcept override { work_.reset(); }

  void settle(const std::exception_ptr& reason) override {
    if (!reason) return work_->fulfil(*promise());
    if (!cancelled()) note_passage(reason, name(), site());
    promise()->reject(reason);
  }

  std::unique_ptr<CpuWork> work_;
  JobContext context_;
  Locals locals_;
  TimerId job_time_timer_;
};

}  // namespace
}  // namespace detail

Io::Io(Loop& loop, IoOptions options) : Io(loop, WorkerPool(), options) {}

Io::Io(Loop& loop, const WorkerPool& pool, IoOptions options) {
  static_cast<void>(detail::parts_of(loop));  // Checks the thread.
  core_ = std::make_shared<detail::IoCore>(pool.lanes_, options.grace);
}

Io::~Io() {
  if (core_->out_of_reach("an Io") || detail::exiting_from_a_callback()) {
    detail::leak(core_);
  } else {
    core_->close();
  }
}

void Io::check_usable() const { core_->check_usable(); }

void Io::submit(std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
                const detail::JobSettings& settings) {
  if (detail::is_cancelled(settings.stop))
    return detail::refuse_as_cancelled(
        promise, [&] { return settings.lane == PoolLane::cpu ? "offload" : "blocking"; });
  auto job = std::make_unique<detail::CpuJob>(std::move(work));
  job->priority = settings.priority;
  core_->submit(std::move(job), settings.lane, &promise, settings.stop, settings.site);
}

}  // namespace tickloop
