// A queue of tasks for each source. The inbox of posts is read once the local queue of posts is
// empty. The inbox of the pool's completions alternates with the local queue of I/O tasks, because
// busy sockets never let that queue empty. Loop thread only.
#pragma once

#include <array>
#include <cstddef>

#include "core/agenda.hpp"
#include "core/task_queue.hpp"

namespace tickloop::detail {

class TaskQueues {
 public:
  TaskQueues(PromiseContext& promises, Agenda& agenda, Inbox& posts) noexcept
      : promises_(promises), agenda_(agenda), posts_(posts) {}

  /// Posts from the loop and from other threads run in one order. The local queue of posts is used
  /// only while the inbox is empty, so its tasks are all older than the inbox's.
  [[gnu::always_inline]] PostResult add(Source source, TaskInit task, Site site,
                                        Admission admission = Admission::ignore_close,
                                        Stamp ready_since = no_stamp) {
    if (source == Source::posted && !posts_.quiet()) [[unlikely]]
      return posts_.post(task, site, admission);
    if (!local(source).has_room(task.size()) || agenda_.observer != nullptr ||
        promises_.outer_loop != nullptr) [[unlikely]]
      return add_slowly(task, site, source, ready_since);
    return put(source, task, site, no_stamp);
  }

  [[gnu::always_inline]] bool has_task(Source source) const {
    if (!is_inboxes_turn(source)) [[likely]]
      return true;
    Inbox* inbox = agenda_.inbox_of(source);
    return (inbox != nullptr && inbox->has_task()) || !local(source).empty();
  }

  /// Call only after `has_task` has returned true. The task stays valid until the next `take` from
  /// the same source.
  [[gnu::always_inline]] Task& take(Source source) noexcept {
    Inbox* inbox = inbox_with_next(source);
    if (source == Source::io) {
      if (inbox != nullptr && completions_allowed_ != 0) --completions_allowed_;
      is_completions_turn_ = inbox == nullptr && completions_allowed_ != 0;
    }
    if (inbox != nullptr) [[unlikely]]
      return inbox->take();
    return take_local(source);
  }

  /// Until the next call, completions that arrive from now on wait behind all other I/O tasks.
  void hold_later_completions() noexcept {
    completions_allowed_ = size(Source::io) - local(Source::io).size();
    is_completions_turn_ = is_completions_turn_ && completions_allowed_ != 0;
  }

  /// Destroys the tasks of the local queues, and returns whether there were any.
  bool discard() noexcept {
    bool found = false;
    for (const SourceRow& row : source_table) {
      for (; !local(row.source).empty(); found = true) take_local(row.source).destroy();
    }
    return found;
  }

  const TaskQueue& local(Source source) const noexcept {
    return queues_[static_cast<std::size_t>(source)];
  }

  std::size_t size(Source source) const noexcept {
    const Inbox* inbox = agenda_.inbox_of(source);
    return local(source).size() + (inbox != nullptr ? inbox->backlog() : 0);
  }

  /// Returns the next task, or an empty `QueuedTask` if the loop has not seen one.
  QueuedTask peek(Source source) const noexcept {
    if (const Inbox* inbox = inbox_with_next(source))
      return inbox->has_gathered() ? inbox->peek() : QueuedTask();
    return local(source).empty() ? QueuedTask() : local(source).front();
  }

  /// Call after `has_task`. Returns the thread that queued the next task, or 0 for the loop thread.
  std::int32_t next_thread(Source source) const noexcept {
    const Inbox* inbox = inbox_with_next(source);
    return inbox != nullptr ? inbox->next_thread() : 0;
  }

 private:
  [[gnu::always_inline]] bool is_inboxes_turn(Source source) const noexcept {
    return local(source).empty() || (source == Source::io && is_completions_turn_);
  }

  /// Null unless the next task of `source` comes from an inbox.
  [[gnu::always_inline]] Inbox* inbox_with_next(Source source) const noexcept {
    Inbox* inbox = is_inboxes_turn(source) ? agenda_.inbox_of(source) : nullptr;
    return inbox != nullptr && (local(source).empty() || inbox->has_gathered()) ? inbox : nullptr;
  }

  [[gnu::always_inline]] Task& take_local(Source source) noexcept {
    TaskQueue& queue = queues_[static_cast<std::size_t>(source)];
    --agenda_.alive_count;
    if (queue.size() == 1) agenda_.set_ready(source, false);
    return queue.pop();
  }

  [[gnu::noinline]] PostResult add_slowly(TaskInit task, Site site, Source source,
                                          Stamp ready_since) {
    TaskQueue& queue = queues_[static_cast<std::size_t>(source)];
    if (!queue.has_room(task.size())) queue.grow(promises_.heap);
    const OnExit tell([this] { promises_.wake_outer_loop(); });
    return put(
        source, task, site,
        agenda_.observer != nullptr ? agenda_.observer->on_queued(source, ready_since) : no_stamp);
  }

  [[gnu::always_inline]] PostResult put(Source source, TaskInit task, Site site, Stamp stamp) {
    ++agenda_.alive_count;
    agenda_.set_ready(source, true);
    task.fill(queues_[static_cast<std::size_t>(source)].push(task.size(), stamp), site);
    return PostResult::accepted;
  }

  PromiseContext& promises_;
  Agenda& agenda_;
  Inbox& posts_;
  std::array<TaskQueue, source_count> queues_;
  std::size_t completions_allowed_ = unlimited;
  bool is_completions_turn_ = false;
};

}  // namespace tickloop::detail
