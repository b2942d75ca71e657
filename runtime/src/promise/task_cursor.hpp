// The layout of tasks in a queue's blocks of memory, one after another.
//
// A task's first word is even. An odd word at that position is either the task's time stamp,
// present only under a monitor, or a jump to the next block.
#pragma once

#include <cstring>

#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

struct QueuedTask {
  /// Null if there is none.
  const Task* task = nullptr;
  Stamp stamp = no_stamp;
};

struct TaskCursor {
  /// Room for a task's stamp, and for a jump after the task.
  static constexpr std::size_t overhead = 2 * Task::word;

  // Writing.

  void put_word(std::uint64_t word) noexcept {
    std::memcpy(at, &word, sizeof word);
    at += sizeof word;
  }
  [[gnu::always_inline]] Task& put_task(std::size_t size, Stamp stamp) noexcept {
    if (stamp != no_stamp) [[unlikely]]
      put_word(static_cast<std::uint64_t>(stamp) << 2 | stamp_tag);
    return *::new (std::exchange(at, at + size)) Task;
  }
  void put_jump(std::byte* block) noexcept {
    std::byte* const tagged = block + jump_tag;
    std::memcpy(std::exchange(at, block), static_cast<const void*>(&tagged), sizeof tagged);
  }

  // Reading.

  std::uint64_t word() const noexcept {
    std::uint64_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return value;
  }
  bool at_jump() const noexcept { return (word() & jump_tag) == jump_tag; }
  void jump() noexcept {
    std::byte* tagged = nullptr;
    std::memcpy(static_cast<void*>(&tagged), at, sizeof tagged);
    at = tagged - jump_tag;
  }
  bool at_task() const noexcept { return (word() & stamp_tag) == 0; }
  /// The cursor must not be at a jump. Uses a branch, so that the next task's address does not
  /// depend on the result of the test.
  [[gnu::always_inline]] void skip_stamp() noexcept {
    if (at_task()) [[likely]]
      return;
    at += Task::word;
    asm volatile("");
  }
  [[gnu::always_inline]] Task& take_task() noexcept {
    Task& task = *std::launder(reinterpret_cast<Task*>(at));
    at += task.size();
    return task;
  }
  /// The cursor must not be at a jump.
  QueuedTask peek_task() const noexcept {
    TaskCursor rest = *this;
    rest.skip_stamp();
    return {&rest.take_task(), at_task() ? no_stamp : static_cast<Stamp>(word()) >> 2};
  }

  static constexpr std::uint64_t stamp_tag = 1;
  static constexpr std::uint64_t jump_tag = 3;

  std::byte* at = nullptr;
};

}  // namespace tickloop::detail
