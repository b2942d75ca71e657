// The pool job of an `offload` or a `blocking`.
#pragma once

#include <memory>

#include "pool/pool_job.hpp"
#include "tickloop/detail/pool/cpu_work.hpp"

namespace tickloop::detail {

class CpuJob final : public PoolJob {
 public:
  explicit CpuJob(std::unique_ptr<CpuWork> work) noexcept : work_(std::move(work)) {}
  ~CpuJob() override {
    if (wait_for_host_ != TimerId{}) clear_timer(wait_for_host_);
  }

  std::string describe() const override { return lane() == PoolLane::cpu ? "offload" : "blocking"; }
  bool borrows() const noexcept override { return true; }

 private:
  // A simulated host's job takes its time first, and then runs while the clock stands still.
  void join_queues() override {
    HostOwner* host = current_owner().host();
    if (host == nullptr) return;
    context_.host = host->shared_from_this();
    const std::optional<Duration> time = host->job_time();
    if (!time) return;
    const auto go_on = [this] {
      wait_for_host_ = {};
      remove_prerequisite();
    };
    wait_for_host_ = run_as_io_at(later(loop_time(), *time), TaskInit(go_on), site());
    add_prerequisite();
  }

  void work() override {
    const OnExit leave([outer = std::exchange(running_job, &context_)] { running_job = outer; });
    work_->run();
  }
  PromiseState* find_job(int /*hops*/) const noexcept override {
    return lane() == PoolLane::cpu ? promise() : nullptr;
  }
  void interrupt() noexcept override { context_.interrupt(); }
  void release() noexcept override { work_.reset(); }

  void settle(const std::exception_ptr& reason) override {
    reason ? promise()->reject(reason) : work_->fulfil(*promise());
  }

  std::unique_ptr<CpuWork> work_;
  JobContext context_;
  TimerId wait_for_host_;
};

}  // namespace tickloop::detail
