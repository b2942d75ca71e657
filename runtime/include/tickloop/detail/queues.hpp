// A loop's task queues, as far as an inline `post` needs them. Loop thread only.
#pragma once

#include <array>
#include <cstddef>

#include "tickloop/detail/block_queue.hpp"
#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/loop_state.hpp"
#include "tickloop/detail/task.hpp"

namespace tickloop::detail {

using TaskQueue = BlockQueue<Task, Heap::largest_block>;

Stamp stamp_for(Probe& probe, Source source) noexcept;

/// A set of sources.
using Sources = std::uint32_t;

constexpr Sources bit_of(Source source) noexcept { return Sources{1} << static_cast<int>(source); }

struct Queues : LoopState {
  /// Where other threads post.
  Inbox* inbox = nullptr;
  /// Where the running task came from.
  Source source = Source::script;
  /// The local queues that have a task, apart from `posted`.
  Sources occupied = 0;
  /// How many of the posted tasks stand for a callback with an id, which keeps the loop alive only
  /// while that is referenced.
  std::size_t posted_callbacks = 0;
  std::array<TaskQueue, source_count> queues;

  TaskQueue& queue(Source from) noexcept { return queues[static_cast<std::size_t>(from)]; }
  [[nodiscard]] const TaskQueue& queue(Source from) const noexcept {
    return queues[static_cast<std::size_t>(from)];
  }

  template <class F>
  void enqueue(Source to, F&& callable, Site site) {
    TaskQueue& tasks = queue(to);
    Task& task = tasks.reserve(heap);
    detail::fill_task(task, std::forward<F>(callable), site);
    task.stamp = probe == nullptr ? no_stamp : stamp_for(*probe, to);
    tasks.commit();
    if (to != Source::posted) {
      occupied |= bit_of(to);
    }
    alert_host();
  }

  /// The task stays where it is until the next of its source is taken.
  Task& dequeue(Source from) noexcept {
    Task& task = queue(from).pop();
    if (queue(from).empty()) occupied &= ~bit_of(from);
    return task;
  }

  /// The loop's own posts and those of other threads are one source with one order. The local
  /// queue is used only while the inbox is empty, so all that it holds is older than the inbox's.
  template <class F>
  PostResult post(F&& callable, Site site, Admission admission) {
    if (!inbox->quiet()) [[unlikely]] {
      return inbox->post_out_of_line(TaskInit(std::forward<F>(callable)), site, admission);
    }
    enqueue(Source::posted, std::forward<F>(callable), site);
    return PostResult::accepted;
  }
};

}  // namespace tickloop::detail
