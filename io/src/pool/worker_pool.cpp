#include "tickloop/worker_pool.hpp"

#include <algorithm>
#include <stdexcept>

#include "pool/lanes.hpp"

namespace tickloop {
namespace detail {
namespace {

PoolOptions checked(const PoolOptions& options) {
  constexpr std::size_t most_threads = 1024;
  if (options.file_threads == 0 || options.file_threads > most_threads) {
    throw std::invalid_argument("tickloop: file_threads must be from 1 to 1024");
  }
  if (options.cpu_threads > most_threads)
    throw std::invalid_argument("tickloop: cpu_threads must be at most 1024");
  return options;
}

std::shared_ptr<JobLane> make_cpu_lane(std::size_t wanted) {
  const std::size_t workers = Arena::workers();
  if (wanted > workers) return std::make_shared<JobLane>("tickloop-cpu", wanted, wanted, nullptr);
  const std::size_t limit = wanted != 0 ? wanted : std::max<std::size_t>(workers, 1);
  return std::make_shared<JobLane>("tickloop-cpu", limit, 1, Arena::for_workers());
}

}  // namespace

Lanes::Lanes(const PoolOptions& options)
    : timers(std::make_shared<TimerLane>()),
      files(std::make_shared<JobLane>("tickloop-file", checked(options).file_threads,
                                      options.file_threads, nullptr)),
      cpu(make_cpu_lane(options.cpu_threads)) {}

Lanes::~Lanes() {
  cpu->stop();
  files->stop();
  timers->stop();
}

}  // namespace detail

WorkerPool::WorkerPool(PoolOptions options) : lanes_(std::make_shared<detail::Lanes>(options)) {}

std::size_t WorkerPool::cpu_threads() const noexcept { return lanes_->cpu->limit(); }

}  // namespace tickloop
