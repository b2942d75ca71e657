// The jobs that wait in a lane, by priority and then in order. The lane's mutex guards it.
#pragma once

#include <array>

#include "pool/pool_job.hpp"

namespace tickloop::detail {

class ReadyJobs {
 public:
  std::size_t size() const noexcept { return size_; }
  bool has_default_jobs() const noexcept {
    return !levels_[static_cast<std::size_t>(Priority::user_visible)].jobs.empty();
  }

  /// `newest` is the head of a list linked by `next_in_lane`.
  void add(PoolJob* newest) noexcept {
    std::array<List<PoolJob, JobLane>, level_count> newer;
    for (PoolJob* job = newest; job != nullptr; job = job->next_in_lane, ++size_) {
      job->prefetch();
      newer[static_cast<std::size_t>(job->priority)].push_front(*job);
    }
    for (std::size_t index = 0; index < level_count; ++index)
      levels_[index].jobs.splice(newer[index]);
  }

  /// Returns whether `job` was here.
  bool remove(PoolJob& job) noexcept {
    if (!job.LinkFor<JobLane>::linked()) return false;
    job.LinkFor<JobLane>::unlink();
    --size_;
    return true;
  }

  /// Null if there is none.
  PoolJob* pop() noexcept {
    Level* chosen = nullptr;
    for (Level& level : levels_) {
      if (level.jobs.empty()) {
        level.times_passed = 0;
      } else if (chosen == nullptr || ++level.times_passed > most_times_passed) {
        chosen = &level;
      }
    }
    if (chosen == nullptr) return nullptr;
    chosen->times_passed = 0;
    --size_;
    return &chosen->jobs.pop_front();
  }

 private:
  static constexpr std::size_t level_count = 3;
  /// To prevent starvation, a priority level is served once this many jobs have overtaken it.
  static constexpr int most_times_passed = 15;

  struct Level {
    List<PoolJob, JobLane> jobs;
    int times_passed = 0;
  };

  std::array<Level, level_count> levels_;
  std::size_t size_ = 0;
};

}  // namespace tickloop::detail
