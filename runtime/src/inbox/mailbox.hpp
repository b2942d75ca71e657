// All that a loop shares with other threads. It lives for as long as any of them may touch it,
// which can be longer than the loop does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/parker.hpp"
#include "tickloop/detail/stamper.hpp"

namespace tickloop::detail {

struct Mailbox : std::enable_shared_from_this<Mailbox> {
  explicit Mailbox(std::size_t capacity)
      : posts(*this, capacity), completions(*this, unlimited), expiries(*this, unlimited) {}

  /// Loop thread, after it has announced sleep and found no task. A post fences when it takes its
  /// ticket and not again when it publishes, which halves its cost. So a post whose ticket the loop
  /// has seen might not see the loop asleep, and while there is one the loop only naps.
  TimePoint sleep_limit(TimePoint deadline) noexcept {
    using namespace std::chrono_literals;
    if (posts.backlog() + completions.backlog() + expiries.backlog() == 0) {
      nap = 0us;
      return deadline;
    }
    nap = std::clamp<Duration>(2 * nap, 50us, 50ms);
    return std::min(deadline, std::chrono::steady_clock::now() + nap);
  }

  Duration nap{};
  /// `Sender`s that keep the loop running; copies count once.
  alignas(cache_line) Atomic<std::size_t> senders{0};
  Stamper stamper;
  Parker parker;

  // Three inboxes, so that a flood of posts delays neither I/O nor timers.
  Inbox posts;
  Inbox completions;
  Inbox expiries;
};

}  // namespace tickloop::detail
