// A FIFO queue whose items never move, in blocks from the loop's heap. Loop thread only.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tickloop/detail/base/heap.hpp"

namespace tickloop::detail {

/// The queue hands out slots. The caller must destroy whatever it constructs in a slot.
template <class T, std::size_t BlockBytes>
class BlockQueue {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  BlockQueue() = default;
  BlockQueue(BlockQueue&& other) noexcept { swap(other); }
  BlockQueue& operator=(BlockQueue&& other) noexcept {
    swap(other);
    return *this;
  }
  ~BlockQueue() { release(first_); }

  bool empty() const noexcept { return size_ == 0; }
  std::size_t size() const noexcept { return size_; }

  /// Returns the slot after the last item. `commit` adds that slot to the queue.
  T& reserve(Heap& heap) {
    if (tail_ == tail_end_) [[unlikely]]
      grow(heap);
    return *tail_;
  }

  void commit() noexcept {
    ++tail_;
    ++size_;
  }

  void push(Heap& heap, const T& item) {
    reserve(heap) = item;
    commit();
  }

  const T& front() const noexcept {
    return head_ == first_->end() ? first_->next->items[0] : *head_;
  }

  /// The item stays where it is until the next `pop`.
  [[gnu::always_inline]] T& pop() noexcept {
    if (head_ == first_->end()) [[unlikely]]
      shrink();
    --size_;
    return *head_++;
  }

  template <class F>
  void for_each(const F& visit, std::size_t most = SIZE_MAX) const {
    Block* block = first_;
    const T* item = head_;
    for (std::size_t left = std::min(size_, most); left > 0; --left) {
      if (item == block->end()) {
        block = block->next;
        item = block->items.data();
      }
      visit(*item++);
    }
  }

  /// Removes the items for which `keep` returns false, without allocating, and returns their
  /// number.
  template <class F>
  std::size_t keep_if(const F& keep) noexcept {
    if (empty()) return 0;
    Block* block = first_;
    T* slot = head_;
    std::size_t kept = 0;
    for_each([&](const T& item) {
      if (slot == block->end()) {
        block = block->next;
        slot = block->items.data();
      }
      // Branch-free, because the result of `keep` is unpredictable.
      const bool stays = keep(item);
      *slot = item;
      slot += stays ? 1 : 0;
      kept += stays ? 1 : 0;
    });
    release(std::exchange(block->next, nullptr));
    last_ = block;
    tail_ = slot;
    tail_end_ = block->end();
    return std::exchange(size_, kept) - kept;
  }

 private:
  struct Block {
    std::array<T, (BlockBytes - sizeof(void*)) / sizeof(T)> items;
    Block* next;

    T* end() noexcept { return items.data() + items.size(); }
  };
  static_assert(sizeof(Block) <= BlockBytes);

  [[gnu::noinline]] void grow(Heap& heap) {
    auto* block = static_cast<Block*>(heap.allocate(BlockBytes));
    block->next = nullptr;
    if (first_ == nullptr) {
      first_ = block;
      head_ = block->items.data();
    } else {
      last_->next = block;
    }
    last_ = block;
    tail_ = block->items.data();
    tail_end_ = block->end();
  }

  [[gnu::noinline]] void shrink() noexcept {
    Heap::deallocate(std::exchange(first_, first_->next), BlockBytes);
    head_ = first_->items.data();
  }

  static void release(Block* chain) noexcept {
    while (chain != nullptr) Heap::deallocate(std::exchange(chain, chain->next), BlockBytes);
  }

  void swap(BlockQueue& other) noexcept {
    std::swap(head_, other.head_);
    std::swap(tail_, other.tail_);
    std::swap(tail_end_, other.tail_end_);
    std::swap(size_, other.size_);
    std::swap(first_, other.first_);
    std::swap(last_, other.last_);
  }

  T* head_ = nullptr;
  T* tail_ = nullptr;
  T* tail_end_ = nullptr;
  std::size_t size_ = 0;
  Block* first_ = nullptr;
  Block* last_ = nullptr;
};

}  // namespace tickloop::detail
