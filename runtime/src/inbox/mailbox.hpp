// All that a loop shares with other threads. It lives for as long as any of them may touch it,
// which can be longer than the loop does.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "inbox/inbox.hpp"
#include "inbox/parker.hpp"
#include "inbox/stamper.hpp"
#include "tickloop/options.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Mailbox : std::enable_shared_from_this<Mailbox> {
  explicit Mailbox(std::size_t capacity)
      : posts(*this, capacity), completions(*this, unlimited), signals(*this, unlimited) {}

  // Loop thread.

  /// Gives what the copies of one `Sender` share. It keeps the loop alive.
  std::shared_ptr<void> add_sender(Site site);
  [[nodiscard]] std::vector<Site> sender_sites() const;
  /// If this says no, the last post of every `Sender` is in `posts`.
  [[nodiscard]] bool has_senders() const noexcept {
    return sender_count_.load(std::memory_order_acquire) != 0;  // Partner: `~Lease`.
  }

  /// For a loop that has announced sleep and found no task. A post fences when it takes its
  /// ticket and not again when it publishes, which halves its cost. So a post whose ticket the loop
  /// has seen might not see the loop asleep, and while there is one the loop only naps.
  TimePoint sleep_limit(TimePoint deadline) noexcept;

  Stamper stamper;
  Parker parker;

  // Three inboxes, so that a flood of posts delays neither I/O nor timers.
  Inbox posts;
  Inbox completions;
  /// These only end a wait, and are not callbacks.
  Inbox signals;

 private:
  class Lease;

  alignas(cache_line) Atomic<std::size_t> sender_count_{0};
  std::vector<std::pair<std::weak_ptr<void>, Site>> senders_;
  Duration nap_{};
};

}  // namespace tickloop::detail
