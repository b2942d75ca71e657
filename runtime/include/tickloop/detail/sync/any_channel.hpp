// A channel that does not know the type of its items, under the thin templates of `channel.hpp`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

class ChannelCore;
class ChannelDoor;
class PendingSend;

class ChannelItem : public Link {
 public:
  virtual ~ChannelItem() = default;
  virtual void give_to(PromiseState& receive) noexcept = 0;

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

/// Any thread.
class AnyRemoteChannel {
 public:
  AnyRemoteChannel() = default;
  explicit AnyRemoteChannel(std::shared_ptr<ChannelDoor> door) noexcept : door_(std::move(door)) {}

  [[nodiscard]] Promise<void> send(ItemPointer item, const std::stop_token& stop, Site site) const;
  [[nodiscard]] bool blocking_send(ItemPointer item, const std::stop_token& stop, Site site) const;
  /// If this says yes, `fill_place` must follow, with null if no item could be made.
  [[nodiscard]] bool take_place() const;
  void fill_place(ItemPointer item, Site site) const noexcept;
  void close(const std::exception_ptr& error, Site site) const;
  [[nodiscard]] bool closed() const;

 private:
  [[nodiscard]] ChannelDoor& door() const;

  std::shared_ptr<ChannelDoor> door_;
};

/// Loop thread only.
class AnyChannel {
 public:
  AnyChannel(std::size_t capacity, GiveEnd end, Site site);

  [[nodiscard]] Promise<void> send(ItemPointer item, const std::stop_token& stop, Site site) const;
  /// If this says yes, `put` may follow.
  [[nodiscard]] bool has_room() const;
  void put(ItemPointer item) const noexcept;
  void receive(PromiseState& promise, const std::stop_token& stop, Site site) const;
  void close(std::exception_ptr error) const;
  [[nodiscard]] bool closed() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] AnyRemoteChannel remote() const;

 private:
  [[nodiscard]] ChannelCore& core() const;

  std::shared_ptr<ChannelCore> core_;
};

}  // namespace tickloop::detail
