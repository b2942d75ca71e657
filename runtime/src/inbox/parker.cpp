#include "inbox/parker.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/spinning.hpp"

namespace tickloop::detail {

void Parker::wake() noexcept {
  // Partner: `announce`.
  const std::uint32_t place = state_.exchange(awake, std::memory_order_seq_cst);
  if (place == on_futex) futex_wake(state_, 1);
  if (place == on_descriptor) wake_by_descriptor();
}

void Parker::wake_by_descriptor() noexcept {
  std::uint32_t users = descriptor_users_.load(std::memory_order_relaxed);
  // Partner: `adopt_descriptor`.
  while (users != 0 &&
         !descriptor_users_.compare_exchange_weak(users, users + 1, std::memory_order_acquire)) {
  }
  if (users == 0) return;
  // A child of `fork` shares the descriptor with its parent.
  if (getpid() == process_) eventfd_write(descriptor_, 1);
  woke_a_thread = true;
  release_descriptor();
}

void Parker::release_descriptor() noexcept {
  // Partner: itself. Every write comes before the close.
  if (descriptor_users_.fetch_sub(1, std::memory_order_acq_rel) == 1) close(descriptor_);
}

}  // namespace tickloop::detail
