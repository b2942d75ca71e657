// A queue of tasks for each source. Where a source also has an inbox, that is read once the loop's
// own queue is empty. Loop thread only.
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

  /// The loop's own posts and those of other threads have one order. Their local queue is used only
  /// while the inbox is empty, so all that it holds is older than the inbox's tasks.
  [[gnu::always_inline]] PostResult add(Source source, TaskInit task, Site site,
                                        Admission admission = Admission::ignore_close,
                                        Stamp ready_since = no_stamp) {
    if (source == Source::posted && !posts_.quiet()) [[unlikely]]
      return posts_.post(task, site, admission);
    if (!local(source).has_room(task.size()) || agenda_.observer != nullptr ||
        promises_.waiting_host != nullptr) [[unlikely]]
      return add_slowly(task, site, source, ready_since);
    return put(source, task, site, no_stamp);
  }

  [[gnu::always_inline]] bool has_task(Source source) const {
    if (!local(source).empty()) [[likely]]
      return true;
    Inbox* inbox = agenda_.inbox_of(source);
    return inbox != nullptr && inbox->has_task();
  }

  /// Follows `has_task`. The task stays where it is until the next of its source is taken.
  [[gnu::always_inline]] Task& take(Source source) noexcept {
    TaskQueue& queue = queues_[static_cast<std::size_t>(source)];
    if (Inbox* inbox = agenda_.inbox_of(source); queue.empty() && inbox != nullptr) [[unlikely]]
      return inbox->take();
    --agenda_.alive_count;
    if (queue.size() == 1) agenda_.set_ready(source, false);
    return queue.pop();
  }

  /// Destroys the tasks of the local queues, and says whether there were any.
  bool discard() noexcept {
    bool found = false;
    for (const SourceRow& row : source_table) {
      for (; !local(row.source).empty(); found = true) take(row.source).destroy();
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

  /// The next task, if the loop has seen one.
  QueuedTask peek(Source source) const noexcept {
    if (!local(source).empty()) return local(source).front();
    const Inbox* inbox = agenda_.inbox_of(source);
    return inbox != nullptr && inbox->has_gathered() ? inbox->peek() : QueuedTask();
  }

  /// Follows `has_task`: the thread that queued the next task, or 0 for the loop's own.
  std::int32_t next_thread(Source source) const noexcept {
    const Inbox* inbox = agenda_.inbox_of(source);
    return inbox != nullptr && local(source).empty() ? inbox->next_thread() : 0;
  }

 private:
  [[gnu::noinline]] PostResult add_slowly(TaskInit task, Site site, Source source,
                                          Stamp ready_since) {
    TaskQueue& queue = queues_[static_cast<std::size_t>(source)];
    if (!queue.has_room(task.size())) queue.grow(promises_.heap);
    const OnExit tell([this] { promises_.tell_host(); });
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
};

}  // namespace tickloop::detail
