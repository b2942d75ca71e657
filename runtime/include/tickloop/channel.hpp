// A bounded queue between coroutines, and from other threads.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "tickloop/detail/sync/any_channel.hpp"

namespace tickloop {

/// Sends to a `Channel` through its loop's inbox. Every call is safe on any thread, and a
/// `RemoteChannel` may outlive the channel and the loop. As many items as the channel's capacity,
/// and at least one, may have been sent this way and not yet received.
///
/// While a `RemoteChannel` exists, a pending receive keeps the loop alive.
template <class T>
class RemoteChannel {
 public:
  RemoteChannel() = default;

  /// Like `Channel::send`. The calling thread must have a loop, on which the promise settles.
  template <std::convertible_to<T> V = T>
  [[nodiscard]] PromiseFrom<void, V> send(V&& value, const std::stop_token& stop = {},
                                          Site site = Site::current()) const {
    if (detail::AnyRemoteChannel::may_send(stop) && try_send(std::forward<V>(value), site))
      return Promise<void>::resolve();
    // NOLINTNEXTLINE(bugprone-use-after-move): it is untouched
    return channel_.send_later(item(std::forward<V>(value)), stop, site);
  }

  /// For a thread without a loop: blocks until there is room. Returns false, and drops `value`, if
  /// the channel is closed, `stop` is requested, or the calling pool job is cancelled first.
  template <std::convertible_to<T> V = T>
  [[nodiscard]] bool blocking_send(V&& value, const std::stop_token& stop = {},
                                   Site site = Site::current()) const {
    if (!detail::AnyRemoteChannel::may_block(stop)) return false;
    if (try_send(std::forward<V>(value), site)) return true;
    // NOLINTNEXTLINE(bugprone-use-after-move): it is untouched
    return channel_.block_to_send(item(std::forward<V>(value)), stop, site);
  }

  /// Returns false, and leaves `value` untouched, if the channel is full or closed.
  template <std::convertible_to<T> V = T>
  [[nodiscard]] bool try_send(V&& value, Site site = Site::current()) const {
    return channel_.try_send<T>(std::forward<V>(value), site);
  }

  /// Closes the channel, like `Channel::close`. Items that were already accepted still arrive.
  void close(Site site = Site::current()) const { channel_.close(nullptr, site); }
  /// Closes the channel with an error, like `Channel::close(error)`.
  template <class E>
  void close(E&& error, Site site = Site::current()) const {
    channel_.close(detail::to_reason(std::forward<E>(error)), site);
  }
  /// Returns true once the channel has been closed.
  [[nodiscard]] bool closed() const { return channel_.closed(); }

 private:
  template <class U>
  friend class Channel;

  explicit RemoteChannel(detail::AnyRemoteChannel channel) noexcept
      : channel_(std::move(channel)) {}

  template <class V>
  static detail::ItemPointer item(V&& value) {
    return detail::make_item<T, detail::OnAnyThread>(std::forward<V>(value));
  }

  detail::AnyRemoteChannel channel_;
};

/// Each item reaches exactly one receiver. Senders and receivers are served first come, first
/// served. Loop thread only. Copies share one channel; when the last copy is destroyed, pending
/// operations are cancelled.
template <class T>
class Channel {
 public:
  /// With a capacity of 0, a send waits for a receiver.
  explicit Channel(std::size_t capacity, Site site = Site::current())
      : channel_(capacity, detail::give_end<T>, site) {}

  /// Fulfils once the channel has accepted `value`. Rejects if it is cancelled or the channel is
  /// closed, and the value is then never received. For a closed channel the reason is the error of
  /// `close`, or else `std::errc::broken_pipe`.
  template <std::convertible_to<T> V = T>
  [[nodiscard]] PromiseFrom<void, V> send(V&& value, const std::stop_token& stop = {},
                                          Site site = Site::current()) const {
    return channel_.send(detail::make_item<T>(std::forward<V>(value)), stop, site);
  }

  /// Returns false, and leaves `value` untouched, if the channel is full or closed.
  template <std::convertible_to<T> V = T>
  [[nodiscard]] bool try_send(V&& value) const {
    if (!channel_.has_room()) return false;
    channel_.put(detail::make_item<T>(std::forward<V>(value)));
    return true;
  }

  /// Returns the next item. Once the channel is closed and drained, returns an empty optional, or
  /// rejects with the error of `close`. A receive that is cancelled, is dropped or loses a choice
  /// consumes nothing.
  [[nodiscard]] Promise<std::optional<T>> receive(const std::stop_token& stop = {},
                                                  Site site = Site::current()) const {
    auto promise = detail::new_promise<std::optional<T>>();
    channel_.receive(detail::Access::state(promise), stop, site);
    return promise;
  }

  /// Like `receive`, but returns from 1 to `most` items, or none at the end. It includes the items
  /// from other threads that come next in the inbox, and waits for no others. Rejects with
  /// `std::invalid_argument` if `most` is 0.
  [[nodiscard]] Promise<std::vector<T>> receive_batch(std::size_t most = 1024,
                                                      const std::stop_token& stop = {},
                                                      Site site = Site::current()) const {
    auto promise = detail::new_promise<std::vector<T>>();
    channel_.receive_batch(detail::Access::state(promise), most, detail::give_batch<T>, stop, site);
    return promise;
  }

  /// Rejects pending sends. Items that were already accepted can still be received. Only the first
  /// call has an effect.
  void close() const { channel_.close(nullptr); }
  /// Closes the channel so that receivers get `error` after the last item. `error` is a
  /// `std::exception_ptr`, or any object that can be thrown.
  template <class E>
  void close(E&& error) const {
    channel_.close(detail::to_reason(std::forward<E>(error)));
  }

  /// Returns true once the channel has been closed.
  [[nodiscard]] bool closed() const { return channel_.closed(); }
  /// Returns the number of items that have been accepted and not yet received.
  [[nodiscard]] std::size_t size() const { return channel_.size(); }
  /// Returns a handle with which other threads can send.
  [[nodiscard]] RemoteChannel<T> remote() const { return RemoteChannel<T>(channel_.remote()); }

 private:
  detail::AnyChannel channel_;
};

}  // namespace tickloop
