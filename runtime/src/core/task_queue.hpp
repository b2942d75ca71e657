// A FIFO queue of tasks, each at its own size, in blocks from the loop's heap. Loop thread only.
#pragma once

#include "promise/task_cursor.hpp"
#include "tickloop/detail/base/heap.hpp"

namespace tickloop::detail {

/// Must be empty when it is destroyed.
class TaskQueue {
 public:
  TaskQueue() = default;
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue() {
    TICKLOOP_ASSERT(empty());
    if (first_ != nullptr) Heap::deallocate(first_, block_size);
  }

  bool empty() const noexcept { return size_ == 0; }
  std::size_t size() const noexcept { return size_; }

  bool has_room(std::size_t size) const noexcept {
    return static_cast<std::size_t>(tail_end_ - tail_.at) >= size + TaskCursor::overhead;
  }
  /// Makes room for a task of any size.
  void grow(Heap& heap) {
    auto* block = static_cast<std::byte*>(heap.allocate(block_size));
    if (first_ == nullptr) {
      first_ = head_.at = tail_.at = block;
    } else {
      tail_.put_jump(block);
    }
    tail_end_ = block + block_size;
  }
  /// The caller fills the task.
  [[gnu::always_inline]] Task& push(std::size_t size, Stamp stamp) noexcept {
    ++size_;
    return tail_.put_task(size, stamp);
  }

  QueuedTask front() const noexcept {
    TaskCursor cursor = head_;
    if (cursor.at_jump()) cursor.jump();
    return cursor.peek_task();
  }

  /// The returned task stays valid until the next `pop`.
  [[gnu::always_inline]] Task& pop() noexcept {
    if (!head_.at_task()) [[unlikely]]
      skip_to_task();
    --size_;
    return head_.take_task();
  }

  template <class F>
  void for_each(const F& visit) const {
    TaskCursor cursor = head_;
    for (std::size_t left = size_; left > 0; --left) {
      if (cursor.at_jump()) cursor.jump();
      cursor.skip_stamp();
      visit(cursor.take_task());
    }
  }

 private:
  static constexpr std::size_t block_size = Heap::largest_block;

  [[gnu::noinline]] void skip_to_task() noexcept {
    if (head_.at_jump()) {
      head_.jump();
      Heap::deallocate(std::exchange(first_, head_.at), block_size);
    }
    head_.skip_stamp();
  }

  TaskCursor head_;
  TaskCursor tail_;
  std::byte* tail_end_ = nullptr;
  std::size_t size_ = 0;
  std::byte* first_ = nullptr;
};

}  // namespace tickloop::detail
