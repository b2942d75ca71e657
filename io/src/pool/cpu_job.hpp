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

  std::string describe() const override { return lane() == PoolLane::cpu ? "offload" : "blocking"; }
  bool borrows() const noexcept override { return true; }

 private:
  void work() override { work_->run(); }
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
};

}  // namespace tickloop::detail
