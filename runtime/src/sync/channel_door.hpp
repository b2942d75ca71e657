// A *door* is the part of a channel that other threads touch. It has a fixed number of slots,
// called *places*. An item holds a place from when it is sent until it is received, and travels
// through the inbox. Any thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "inbox/inbox.hpp"
#include "inbox/mailbox.hpp"
#include "tickloop/detail/sync/any_channel.hpp"

namespace tickloop::detail {

class ChannelDoor : public std::enable_shared_from_this<ChannelDoor> {
 public:
  /// A send that waits for a place.
  struct Waiter : Link {
    virtual ~Waiter() = default;
    /// Called once, under the door's lock, unless the waiter is withdrawn. `failure` is null if the
    /// item was sent.
    virtual void finish(std::exception_ptr failure) noexcept = 0;

    ItemPointer item;
    Site site;
    /// Keeps the waiter alive while it is queued.
    std::shared_ptr<Waiter> self;
  };

  ChannelDoor(ChannelCore& core, std::shared_ptr<Mailbox> mailbox, std::size_t capacity) noexcept;

  /// Fails while other sends wait, so that it does not overtake them.
  bool take_place() noexcept { return take_place_unless(closed_bit | waiters_bit); }
  /// Moving `arrival` must not throw.
  void fill_place(TaskInit arrival, Site site) noexcept {
    post_persistently(mailbox_->posts, arrival, site);
  }
  void fill_place(ItemPointer item, Site site) noexcept;
  /// On the channel's thread.
  void free_places(std::size_t count) noexcept;
  void wait_for_place(std::shared_ptr<Waiter> waiter) noexcept;
  /// Returns false if the waiter has already been finished.
  bool withdraw(Waiter& waiter) noexcept;

  /// Only the first call counts.
  void close(const std::exception_ptr& error) noexcept;
  bool closed() const noexcept { return (state_.load() & closed_bit) != 0; }
  std::exception_ptr error() const noexcept;
  bool is_empty() const noexcept { return state_.load() / one_place == freed_.load(); }

  /// Calls `action` with the channel in a task on its loop, if the channel still exists then.
  template <class F>
  void tell_channel(F action, Site site) noexcept {
    auto task = [door = shared_from_this(), action = std::move(action)]() mutable {
      if (door->channel != nullptr) action(*door->channel);
    };
    post_persistently(mailbox_->posts, std::move(task), site);
  }

  /// Accessed only on the channel's thread.
  ChannelCore* channel;

 private:
  static constexpr std::uint64_t closed_bit = 1;
  static constexpr std::uint64_t waiters_bit = 2;
  static constexpr std::uint64_t one_place = 4;

  bool take_place_unless(std::uint64_t bits) noexcept;
  /// Calls `change` under the lock. Then finishes each waiter that gets a place, or all if closed.
  template <class F>
  void with_waiters(const F& change) noexcept;

  const std::shared_ptr<Mailbox> mailbox_;
  const std::uint64_t places_;

  // Senders and the loop write separate cache lines. Items are published by the inbox and the lock,
  // not by these atomics.

  /// `closed_bit`, `waiters_bit`, and the number of places ever taken.
  alignas(cache_line) std::atomic<std::uint64_t> state_{0};
  /// The senders' cached copy of `freed_`, which may lag behind.
  std::atomic<std::uint64_t> known_freed_{0};
  /// Sequentially consistent with `has_waiters_`: a waiter writes `has_waiters_` and reads
  /// `freed_`, and the loop does the reverse.
  alignas(cache_line) std::atomic<std::uint64_t> freed_{0};
  std::atomic<bool> has_waiters_{false};
  mutable std::mutex mutex_;
  List<Waiter> waiters_;
  std::exception_ptr error_;
};

}  // namespace tickloop::detail
