// The state shared by the copies of a `WorkerPool` and the `Io`s that use it. Any thread.
#pragma once

#include <unistd.h>

#include <memory>

#include "base/process.hpp"
#include "pool/job_lane.hpp"
#include "pool/timer_lane.hpp"
#include "tickloop/worker_pool.hpp"

namespace tickloop::detail {

struct Lanes {
  /// `app_arena` may be null.
  Lanes(const PoolOptions& options, std::unique_ptr<Arena> app_arena);
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes();

  bool forked() const noexcept { return process_id() != process; }

  pid_t process = process_id();
  // Each lane's threads share ownership of the lane, since a stuck thread outlives the pool.
  std::shared_ptr<TimerLane> timers;
  std::shared_ptr<JobLane> files;
  /// Separate from `files`, so that a hung name server cannot occupy the file threads.
  std::shared_ptr<JobLane> names;
  std::shared_ptr<JobLane> cpu;
};

}  // namespace tickloop::detail
