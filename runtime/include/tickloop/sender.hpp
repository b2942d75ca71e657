// Lets other threads post to a loop. Every function here except `call` is safe on any thread.
#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "tickloop/detail/promise/task.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"

namespace tickloop {

/// Posts tasks to one loop. If one post happens before another, on whichever threads, its task
/// runs first. A `Sender` may outlive its loop.
///
/// A sender from `Loop::sender()` keeps the loop alive until its last copy is destroyed.
class Sender {
 public:
  /// A sender without a loop, whose posts return `closed`.
  Sender() = default;

  /// Whether a task of this type is queued without an allocation of its own: it has at most 256
  /// bytes.
  template <class F>
  static constexpr bool fits_inline = detail::Task::fits<std::decay_t<F>>;

  /// Queues `task`, waiting for room if the inbox is full. On a loop's or the pool's thread it
  /// exceeds the capacity instead of waiting. It also does so once the loop has taken no task for
  /// 100 ms outside `run` or for 2 s inside it. Unless the post is accepted, `task` is left
  /// untouched.
  template <class F>
  PostResult post(F&& task, Site site = Site::current()) const {
    return send(detail::TaskInit(std::forward<F>(task)), site, /*may_wait=*/true);
  }

  /// Like `post`, but returns `full` instead of waiting.
  template <class F>
  [[nodiscard]] PostResult try_post(F&& task, Site site = Site::current()) const {
    return send(detail::TaskInit(std::forward<F>(task)), site, /*may_wait=*/false);
  }

  /// Runs `task` on the sender's loop, and settles with its outcome on the calling thread's loop,
  /// which must exist. `task` may be a coroutine, and may take a stop token. If the sender's loop
  /// is closed, or ends before it has answered, this rejects with a `std::future_error` of
  /// `broken_promise`.
  ///
  /// A cancellation rejects at once if `task` has not begun. Otherwise it cancels the task's work,
  /// and the promise settles when the task has ended. `tickloop/loop.hpp` has the definition.
  template <class F>
  PromiseFrom<detail::ValueWithToken<F>, F> call(F&& task, const std::stop_token& stop = {},
                                                 Site site = Site::current()) const;

  /// For a real-time thread, which calls this once beforehand. From then on that thread's
  /// `try_post` to this loop takes no lock, allocates nothing and cannot throw, if the task
  /// `fits_inline` and its move constructor does not lock, allocate or throw either. There is room
  /// for at least `tasks` queued posts of that thread, within the inbox's capacity; when the room
  /// is used up, `try_post` returns `full`.
  void reserve(std::size_t tasks) const;

 private:
  friend class Loop;
  friend class detail::Guest;

  explicit Sender(std::shared_ptr<detail::Inbox> inbox) : inbox_(std::move(inbox)) {}

  [[nodiscard]] PostResult send(detail::TaskInit task, Site site, bool may_wait) const;

  std::shared_ptr<detail::Inbox> inbox_;
};

}  // namespace tickloop
