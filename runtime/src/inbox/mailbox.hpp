// All that a loop shares with other threads. It lives for as long as any of them may touch it,
// which can be longer than the loop does.
#pragma once

#include <cstddef>
#include <memory>

#include "inbox/parker.hpp"
#include "inbox/stamper.hpp"
#include "tickloop/detail/inbox.hpp"

namespace tickloop::detail {

struct Mailbox : std::enable_shared_from_this<Mailbox> {
  explicit Mailbox(std::size_t capacity) noexcept
      : posts(*this, capacity), completions(*this, unlimited), expiries(*this, unlimited) {}

  /// `Sender`s that keep the loop running; copies count once.
  Atomic<std::size_t> senders{0};
  Stamper stamper;
  Parker parker;

  // Three inboxes, so that a flood of posts delays neither I/O nor timers.
  Inbox posts;
  Inbox completions;
  Inbox expiries;
};

}  // namespace tickloop::detail
