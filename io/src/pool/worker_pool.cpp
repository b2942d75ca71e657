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

std::shared_ptr<JobLane> make_cpu_lane(const PoolOptions& options,
                                       std::unique_ptr<Arena> app_arena) {
  const std::size_t limit =
      options.cpu_threads != 0 ? options.cpu_threads : std::max<std::size_t>(Arena::workers(), 1);
  return std::make_shared<JobLane>(PoolLane::cpu, limit, options, std::move(app_arena));
}

void keep_for_ever(std::initializer_list<std::shared_ptr<void>> things) {
  static auto* const kept = new std::vector<std::shared_ptr<void>>;
  kept->insert(kept->end(), things);
}

}  // namespace

Lanes::Lanes(const PoolOptions& options, std::unique_ptr<Arena> app_arena)
    : timers(std::make_shared<TimerLane>(options)),
      files(std::make_shared<JobLane>(PoolLane::files, checked(options).file_threads, options)),
      names(std::make_shared<JobLane>(PoolLane::files, 64, options)),
      cpu(make_cpu_lane(options, std::move(app_arena))) {}

Lanes::~Lanes() {
  if (forked()) {
    // Leak the lanes: stopping or destroying them needs threads that a child of `fork` does not
    // have.
    keep_for_ever({timers, files, names, cpu});
    return;
  }
  cpu->stop();
  files->stop();
  names->stop();
  timers->stop();
}

}  // namespace detail

WorkerPool::WorkerPool(const PoolOptions& options)
    : WorkerPool(detail::Access{}, options, nullptr) {}

WorkerPool::WorkerPool(detail::Access /*key*/, const PoolOptions& options,
                       std::unique_ptr<detail::Arena> app_arena)
    : lanes_(std::make_shared<detail::Lanes>(options, std::move(app_arena))) {}

std::size_t WorkerPool::cpu_threads() const noexcept { return lanes_->cpu->limit(); }

}  // namespace tickloop
