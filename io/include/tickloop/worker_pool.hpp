// The threads that wait and work for loops. Any thread.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "tickloop/detail/pool/forward.hpp"
#include "tickloop/source.hpp"

namespace tickloop {

struct PoolOptions {
  /// How many file operations may block at once. Threads start on demand, and are kept.
  std::size_t file_threads = 64;
  /// How many CPU jobs may run at once; 0 means as many as oneTBB has workers, within a cgroup's
  /// CPU quota. A trickle of jobs runs on a thread of the pool's own, and so does sustained load
  /// whenever no worker is free.
  std::size_t cpu_threads = 0;
  /// Called on each of the pool's own threads as it starts, for instance to pin it or to lower its
  /// priority. It must not throw. With this, jobs are not handed to oneTBB's workers, unless the
  /// pool is in the application's arena.
  std::function<void(PoolLane)> on_thread_start{};
};

/// Three lanes, each a oneTBB arena, so that none can hold up another: timers, blocking file work
/// and CPU jobs. Loops on several threads may share a pool. Copies share it too, and its threads
/// end with the last copy or `Io`.
class WorkerPool {
 public:
  /// Throws `std::invalid_argument` for a bad option.
  explicit WorkerPool(const PoolOptions& options = {});
  // There is no move constructor, so that no pool is ever empty.
  WorkerPool(const WorkerPool&) = default;
  WorkerPool& operator=(const WorkerPool&) = default;

  /// Returns how many CPU jobs can run at once.
  [[nodiscard]] std::size_t cpu_threads() const noexcept;

 private:
  friend struct detail::Access;
  friend class Io;

  WorkerPool(detail::Access /*key*/, const PoolOptions& options,
             std::unique_ptr<detail::Arena> app_arena);

  std::shared_ptr<detail::Lanes> lanes_;
};

}  // namespace tickloop
