// The type-erased channel behind the thin templates of `channel.hpp`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

class ChannelCore;
class ChannelDoor;
class PendingSend;

class ChannelItem : public Link {
 public:
  virtual ~ChannelItem() = default;
  virtual void give_to(PromiseState& receive) noexcept = 0;
  virtual void* value() noexcept = 0;

 private:
  friend class ChannelCore;
  friend class PendingSend;

  PendingSend* send_ = nullptr;
  bool remote_ = false;
};

using ItemPointer = std::unique_ptr<ChannelItem>;

struct OnAnyThread {};

template <class T, class Memory = OnLoopHeap>
class ItemOf final : public ChannelItem, public Memory {
 public:
  template <class V>
  ItemOf(std::in_place_t /*tag*/, V&& value) : value_(std::forward<V>(value)) {}

  void give_to(PromiseState& receive) noexcept override {
    static_cast<StateOf<std::optional<T>>&>(receive).fulfil(std::in_place, std::move(value_));
  }
  void* value() noexcept override { return std::addressof(value_); }

 private:
  T value_;
};

template <class T, class Memory = OnLoopHeap, class V>
ItemPointer make_item(V&& value) {
  return std::make_unique<ItemOf<T, Memory>>(std::in_place, std::forward<V>(value));
}

/// Fulfils a receive with an empty optional.
using GiveEnd = void (*)(PromiseState& receive) noexcept;

template <class T>
void give_end(PromiseState& receive) noexcept {
  static_cast<StateOf<std::optional<T>>&>(receive).fulfil();
}

/// Returns whether `task` delivers an item that was sent through `door`.
using IsArrival = bool (*)(const Task& task, const ChannelDoor& door) noexcept;

/// Fulfils a `receive_batch` with the values of the `count` items in `items`.
using GiveBatch = void (*)(PromiseState& receive, const List<ChannelItem>& items,
                           std::size_t count) noexcept;

template <class T>
void give_batch(PromiseState& receive, const List<ChannelItem>& items, std::size_t count) noexcept {
  try {
    std::vector<T> batch;
    batch.reserve(count);
    items.for_each(
        [&](ChannelItem& item) { batch.push_back(std::move(*static_cast<T*>(item.value()))); });
    static_cast<StateOf<std::vector<T>>&>(receive).fulfil(std::move(batch));
  } catch (...) {
    receive.reject(std::current_exception());
  }
}

/// Any thread.
class AnyRemoteChannel {
 public:
  AnyRemoteChannel() = default;
  explicit AnyRemoteChannel(std::shared_ptr<ChannelDoor> door) noexcept : door_(std::move(door)) {}

  /// Both throw on the wrong kind of thread: `may_send` needs a loop, and `may_block` must have
  /// none. Both return false if the send is cancelled.
  static bool may_send(const std::stop_token& stop);
  static bool may_block(const std::stop_token& stop);

  /// The value travels inside a task, so the item is allocated only on the loop's thread.
  template <class T, class V>
  [[nodiscard]] bool try_send(V&& value, Site site) const {
    if (!take_place()) return false;
    ItemPointer made;
    bool is_sent = false;
    const OnExit fill([&] {
      if (!is_sent) fill_place(std::move(made), site);
    });
    if constexpr (std::is_nothrow_move_constructible_v<T> && Task::fits<Arrival<T>>) {
      fill_place(TaskInit(Arrival<T>{door_.get(), static_cast<T>(std::forward<V>(value))}), site);
      is_sent = true;
    } else {
      made = make_item<T, OnAnyThread>(std::forward<V>(value));
    }
    return true;
  }
  /// Sends an item that must wait for a free place (see `ChannelDoor`).
  [[nodiscard]] Promise<void> send_later(ItemPointer item, const std::stop_token& stop,
                                         Site site) const;
  [[nodiscard]] bool block_to_send(ItemPointer item, const std::stop_token& stop, Site site) const;
  void close(const std::exception_ptr& error, Site site) const;
  [[nodiscard]] bool closed() const;

 private:
  template <class T>
  struct Arrival {
    void operator()() {
      ItemPointer item;
      const OnExit end([&] { arrive(*door, std::move(item), is_arrival); });
      item = make_item<T>(std::move(value));
    }

    static bool is_arrival(const Task& task, const ChannelDoor& wanted) noexcept {
      return task.holds<Arrival>() && const_cast<Task&>(task).callable<Arrival>().door == &wanted;
    }

    /// Stays valid because the last copy of a `RemoteChannel` posts a task that holds the door.
    const ChannelDoor* door;
    T value;
  };

  [[nodiscard]] ChannelDoor& door() const;
  /// Reserves a place. If this returns true, the caller must call `fill_place`, with null if the
  /// item could not be constructed.
  [[nodiscard]] bool take_place() const;
  void fill_place(ItemPointer item, Site site) const noexcept;
  void fill_place(TaskInit arrival, Site site) const noexcept;
  static void arrive(const ChannelDoor& door, ItemPointer item, IsArrival is_arrival) noexcept;

  std::shared_ptr<ChannelDoor> door_;
};

/// Loop thread only.
class AnyChannel {
 public:
  AnyChannel(std::size_t capacity, GiveEnd end, Site site);

  [[nodiscard]] Promise<void> send(ItemPointer item, const std::stop_token& stop, Site site) const;
  /// If this returns true, the caller may call `put`.
  [[nodiscard]] bool has_room() const;
  void put(ItemPointer item) const noexcept;
  void receive(PromiseState& promise, const std::stop_token& stop, Site site) const;
  void receive_batch(PromiseState& promise, std::size_t most, GiveBatch give,
                     const std::stop_token& stop, Site site) const;
  void close(std::exception_ptr error) const;
  [[nodiscard]] bool closed() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] AnyRemoteChannel remote() const;

 private:
  [[nodiscard]] ChannelCore& core() const;

  std::shared_ptr<ChannelCore> core_;
};

}  // namespace tickloop::detail
