// What the copies of a `WorkerPool`, and the `Io`s that use it, share. Any thread.
#pragma once

#include <memory>

#include "pool/job_lane.hpp"
#include "pool/timer_lane.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop::detail {

struct Lanes {
  explicit Lanes(const PoolOptions& options);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  // Each lane's threads share it, since one that is stuck outlives the pool.
  std::shared_ptr<TimerLane> timers;
  std::shared_ptr<JobLane> files;
  std::shared_ptr<JobLane> cpu;
};

}  // namespace tickloop::detail
