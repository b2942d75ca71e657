#include "tickloop/detail/pool_job.hpp"

#include "tickloop/detail/cancellation.hpp"

namespace tickloop::detail {

PoolJob::~PoolJob() {
  if (entry.linked()) entry.unlink();
}

bool PoolJob::start() noexcept {
  mark_started();
  std::uint8_t untouched = 0;
  return progress_.compare_exchange_strong(untouched, running_bit, std::memory_order_relaxed);
}

void PoolJob::execute() noexcept {
  try {
    work();
  } catch (...) {
    fail(std::current_exception());
  }
}

void PoolJob::finish() noexcept {
  progress_.fetch_and(cancelled_bit, std::memory_order_release);  // Partner: `running`.
  hand_back();
}

bool PoolJob::running() const noexcept {
  return (progress_.load(std::memory_order_acquire) & running_bit) != 0;  // Partner: `finish`.
}

bool PoolJob::cancelled() const noexcept {
  return (progress_.load(std::memory_order_relaxed) & cancelled_bit) != 0;
}

void PoolJob::cancel(bool interrupting) noexcept {
  if (engine() == nullptr) return;
  give_up();
  progress_.fetch_or(cancelled_bit, std::memory_order_relaxed);
  if (interrupting) interrupt();
  settle(cancellation_of([this] { return describe(); }));
}

}  // namespace tickloop::detail
