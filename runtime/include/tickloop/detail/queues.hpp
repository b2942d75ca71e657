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

struct Queues : LoopState {
  /// Where other threads post.
  Inbox* inbox = nullptr;
  /// Where the running task came from.
  Source source = Source::script;
  /// May be set when it need not be: a task was queued on a source other than `posted`.
  bool other_sources_used = false;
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
    if (to != Source::posted) other_sources_used = disturbed = true;
    alert_host();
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
