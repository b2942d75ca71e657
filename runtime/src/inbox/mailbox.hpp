// The state that a loop shares with other threads. It lives as long as any thread may touch it, and
// so can outlive the loop.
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

  /// Returns the lease that the copies of one `Sender` share. The lease keeps the loop alive.
  std::shared_ptr<void> add_sender(Site site) {
    auto release = [kept = shared_from_this()](void* /*none*/) mutable {
      const auto self = std::move(kept);  // The deleter lives on in `senders_`, so empty it.
      // Partner: `has_senders`.
      if (self->sender_count_.fetch_sub(1, std::memory_order_release) == 1) self->parker.unpark();
    };
    sender_count_.fetch_add(1, std::memory_order_relaxed);
    std::shared_ptr<void> lease(nullptr, std::move(release));
    // Remove expired senders whenever the vector would have to grow.
    if (senders_.size() == senders_.capacity()) {
      std::erase_if(senders_, [](const auto& sender) { return sender.first.expired(); });
      senders_.reserve(senders_.size() * 2);
    }
    senders_.emplace_back(lease, site);
    return lease;
  }

  const auto& senders() const noexcept { return senders_; }
  /// If this returns false, the last post of every `Sender` is visible in `posts`.
  bool has_senders() const noexcept {
    return sender_count_.load(std::memory_order_acquire) != 0;  // Partner: `add_sender`.
  }

  /// Returns when to wake, for a loop that has announced sleep and found no task. A post fences
  /// when it takes its ticket but not when it publishes, which halves its cost. So a post whose
  /// ticket the loop has seen might not see that the loop is asleep. While such a post is in
  /// progress, the loop sleeps only briefly.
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
  /// These tasks only wake the loop, and do not count as callbacks.
  Inbox wake_ups;
  /// Loop thread. The last completion's estimate of how long the short jobs behind it will take.
  Duration pool_backlog{};

 private:
  alignas(cache_line) Atomic<std::size_t> sender_count_{0};
  std::vector<std::pair<std::weak_ptr<void>, Site>> senders_;
  Duration nap_{};
};

}  // namespace tickloop::detail
