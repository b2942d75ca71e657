// The pool job of an `offload` or a `blocking`.
#pragma once

#include <memory>

#include "pool/pool_job.hpp"
#include "tickloop/detail/pool/cpu_work.hpp"

namespace tickloop::detail {

class CpuJob final : public PoolJob {
 public:
  CpuJob(std::unique_ptr<CpuWork> work, PromiseState& promise) noexcept
      : work_(std::move(work)), promise_(&promise) {}
  ~CpuJob() override {
    if (wait_for_host_ != TimerId{}) clear_timer(wait_for_host_);
  }

  std::string describe() const override { return lane() == PoolLane::cpu ? "offload" : "blocking"; }
  bool borrows() const noexcept override { return true; }

 private:
  // A simulated host's job takes its time first, and then runs while the clock stands still.
  void join_queues() override {
    Realm* realm = current_realm();
    if (realm != nullptr) realm_ = realm->shared_from_this();
    if (realm == nullptr || !realm->job_time) return;
    const auto go_on = [this] {
      wait_for_host_ = {};
      remove_prerequisite();
    };
    wait_for_host_ = run_as_io_at(later(loop_time(), realm->job_time()), TaskInit(go_on), site());
    add_prerequisite();
  }

  void work() override {
    const OnExit leave([outer = std::exchange(jobs_realm, realm_.get())] { jobs_realm = outer; });
    work_->run();
  }
  void release() noexcept override { work_.reset(); }

  void settle(const std::exception_ptr& reason) override {
    const Producer<PromiseState> promise = std::move(promise_);
    if (reason) {
      promise->reject(reason);
    } else {
      work_->fulfil(*promise);
    }
  }

  std::unique_ptr<CpuWork> work_;
  Producer<PromiseState> promise_;
  std::shared_ptr<Realm> realm_;
  TimerId wait_for_host_;
};

}  // namespace tickloop::detail
