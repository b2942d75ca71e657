// A host application's own use of oneTBB. Built without ThreadSanitizer, as the pool's use is.
#pragma once

#include <cstddef>
#include <memory>
#include <tickloop/worker_pool.hpp>

namespace host {

std::shared_ptr<void> limit_parallelism(std::size_t threads);

/// How many threads a `parallel_for` may have.
std::size_t allowed_width();

/// Runs a `parallel_for` in an arena of the host's, whose bodies wait a while for `wanted` of them
/// to run at once. Gives how many did.
std::size_t parallel_for_width(std::size_t wanted);

/// The sum of 0 to `count - 1`, by `parallel_reduce`.
long parallel_sum(long count);

bool inside_arena();

/// An arena of the host's, which knows the threads that are in it.
class Arena {
 public:
  explicit Arena(int slots);

  [[nodiscard]] tickloop::WorkerPool pool() const;
  [[nodiscard]] bool has_this_thread() const;

 private:
  struct Observed;
  std::shared_ptr<Observed> observed_;
};

}  // namespace host
