// All that a loop shares with other threads. It lives for as long as any of them may touch it,
// which can be longer than the loop does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "inbox/inbox.hpp"
#include "inbox/loop_clock.hpp"
#include "inbox/parker.hpp"
#include "tickloop/options.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Mailbox : std::enable_shared_from_this<Mailbox> {
  explicit Mailbox(std::size_t capacity, Clock kind = Clock::steady)
      : clock(kind),
        posts(*this, capacity),
        completions(*this, unlimited),
        wake_ups(*this, unlimited) {}

  // Loop thread.

  /// Gives what the copies of one `Sender` share. It keeps the loop alive.
  std::shared_ptr<void> add_sender(Site site) {
    auto release = [kept = shared_from_this()](void* /*none*/) mutable {
      const auto self = std::move(kept);  // `senders_` keeps this deleter for longer.
      // Partner: `has_senders`.
      if (self->sender_count_.fetch_sub(1, std::memory_order_release) == 1) self->parker.unpark();
    };
    sender_count_.fetch_add(1, std::memory_order_relaxed);
    std::shared_ptr<void> lease(nullptr, std::move(release));
    // Those that are gone are swept out whenever the list would have to grow.
    if (senders_.size() == senders_.capacity()) {
      std::erase_if(senders_, [](const auto& sender) { return sender.first.expired(); });
      senders_.reserve(senders_.size() * 2);
    }
    senders_.emplace_back(lease, site);
    return lease;
  }

  const auto& senders() const noexcept { return senders_; }
  /// If this says no, the last post of every `Sender` is in `posts`.
  bool has_senders() const noexcept {
    return sender_count_.load(std::memory_order_acquire) != 0;  // Partner: `add_sender`.
  }

  /// For a loop that has announced sleep and found no task. A post fences when it takes its
  /// ticket and not again when it publishes, which halves its cost. So a post whose ticket the loop
  /// has seen might not see the loop asleep, and while there is one the loop only naps.
  TimePoint sleep_limit(TimePoint deadline) noexcept {
    if (posts.backlog() + completions.backlog() + wake_ups.backlog() == 0) {
      nap_ = 0us;
      return deadline;
    }
    nap_ = std::clamp<Duration>(2 * nap_, 50us, 50ms);
    return std::min(deadline, std::chrono::steady_clock::now() + nap_);
  }

  LoopClock clock;
  Parker parker;

  // Three inboxes, so that a flood of posts delays neither I/O nor timers.
  Inbox posts;
  Inbox completions;
  /// These only end a wait, and are not callbacks.
  Inbox wake_ups;
  /// Loop thread. What the last completion told of the short jobs behind it.
  Duration pool_backlog{};

 private:
  alignas(cache_line) Atomic<std::size_t> sender_count_{0};
  std::vector<std::pair<std::weak_ptr<void>, Site>> senders_;
  Duration nap_{};
};

}  // namespace tickloop::detail
