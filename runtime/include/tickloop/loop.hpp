// The event loop. Call its functions on the thread that created the loop. On any other thread they
// throw `std::logic_error`; other threads use a `Sender`.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tickloop/awaits.hpp"
#include "tickloop/callbacks.hpp"
#include "tickloop/detail/loop/inline_calls.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/detail/sync/call.hpp"
#include "tickloop/options.hpp"
#include "tickloop/promise.hpp"
#include "tickloop/random.hpp"
#include "tickloop/running.hpp"
#include "tickloop/sender.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"
#include "tickloop/time.hpp"
#include "tickloop/watch.hpp"

namespace tickloop {

/// A thread has at most one loop. The code before `run()` is the main script.
///
/// A callback may be move-only, and may be a coroutine: it is then kept alive until its promise
/// settles. An exception from a callback, or a rejection that nobody handles, is thrown out of the
/// call that is running the loop, unless a hook is set; the loop can run again afterwards, in the
/// same order.
class Loop {
 public:
  /// Throws `std::invalid_argument` for a bad option, and `std::logic_error` if this thread already
  /// has a loop.
  explicit Loop(LoopOptions options = {});
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  /// Destroys, without running them, the callbacks and coroutines that are still pending.
  ~Loop();

  // Running.

  /// Runs until nothing keeps the loop alive, or until `stop()`.
  RunResult run(Site site = Site::current());

  // The next two are *steps*, for an application that has its own main loop. They also run
  // unreferenced work that is due, but do not wait for it. During a callback, as from a modal
  // dialog's loop, they do nothing and return `StopReason::nested`; `descriptor()` is then not
  // readable, and there is no next deadline, until the outer call returns.

  /// Runs one turn, and does not wait for work.
  RunResult run_once(Site site = Site::current());
  /// Runs for `budget`, which is checked after each callback.
  RunResult run_for(Delay budget, WhenIdle when_idle = WhenIdle::wait, Site site = Site::current());

  /// Runs until `promise` settles, and returns its value or throws its reason. Throws
  /// `std::runtime_error` if the loop is stopped or runs out of work first.
  template <class T>
  T run_until(Promise<T> promise, Site site = Site::current()) {
    auto& state = detail::Access::state(promise);
    run_until_settled(state, site);
    return state.result();
  }

  /// Ends the current run, or the next run if none is in progress, after the current callback and
  /// its checkpoint.
  void stop();
  /// Refuses new posts, and lets `run()` end even if `Sender`s remain. Accepted posts still run.
  void close();

  /// Closes the loop and ends all its work by a deadline. While it drains, the loop's own thread
  /// can still post. Must not be called from a callback.
  ShutdownReport shutdown(ShutdownOptions options = {}, Site site = Site::current());

  // Embedding in another main loop.

  /// Returns when the loop should next be stepped: now if work is ready, and nothing if only
  /// another thread or a descriptor can bring work. The time is never too late, but may be early if
  /// many timers have been cleared.
  [[nodiscard]] std::optional<TimePoint> next_deadline() const;
  /// Returns a descriptor that is readable whenever a step has something to do, timers included.
  /// The loop owns it. From this call on, the loop counts as asleep between steps.
  [[nodiscard]] int descriptor();

  /// Runs the microtasks that the application's own code has queued. It does nothing during a
  /// callback, whose own checkpoint follows.
  void checkpoint(Site site = Site::current());
  /// Runs a rendering step for `time`, if a frame has been requested: at once, or if called during
  /// a callback, after it. From then on only this call begins a frame, until `set_frame_rate`.
  void begin_frame(TimePoint time, Site site = Site::current());

  /// Calls `callback` in an I/O task while `descriptor` is ready. The callback may take a
  /// `Readiness`. Throws `std::system_error` if the descriptor is not open, or has a watch already.
  template <class F>
  Watch watch(int descriptor, Interest interest, F&& callback, Site site = Site::current()) {
    static_cast<void>(context());
    return {descriptor, interest,
            detail::carry_locals(
                detail::to_shared_function<Readiness>(site, std::forward<F>(callback))),
            site};
  }

  // Time.

  /// Returns the time on the loop's clock, steady or simulated.
  [[nodiscard]] TimePoint now() const;
  /// Moves the simulated clock, to simulate time spent in a callback.
  void advance(Delay length);
  /// Returns the options that the loop was created with.
  [[nodiscard]] const LoopOptions& options() const;
  /// Returns the queue of the task that is running, or whose checkpoint is running.
  [[nodiscard]] Source current_source() const;

  // JavaScript's calls.

  /// Queues a task, as `postMessage` does. Returns `closed` after `close()`.
  template <class F>
  PostResult post(F&& task, Site site = Site::current()) {
    return post_task(detail::TaskInit(std::forward<F>(task)), site);
  }

  /// Queues a task with a priority, as `scheduler.postTask` does. A plain `post` is `user_visible`.
  template <class F>
  PostResult post(F&& task, Priority priority, Site site = Site::current()) {
    if (priority == Priority::user_visible) return post(std::forward<F>(task), site);
    return post_to(priority == Priority::background ? Source::background : Source::user_blocking,
                   detail::TaskInit(std::forward<F>(task)), site);
  }

  /// Queues a task on the source of user input.
  template <class F>
  PostResult post_input(F&& task, Site site = Site::current()) {
    return post_to(Source::input, detail::TaskInit(std::forward<F>(task)), site);
  }

  /// Runs `callback` in the current checkpoint, or else the next, in order with promise handlers.
  template <class F>
  void queue_microtask(F&& callback, Site site = Site::current()) {
    context().add_microtask(microtask(std::forward<F>(callback), site));
  }

  /// Node's `process.nextTick`: runs `callback` in the current checkpoint, or else the next, before
  /// the microtasks. If a microtask calls this, the microtask queue is emptied first.
  template <class F>
  void next_tick(F&& callback, Site site = Site::current()) {
    context().add_tick(microtask(std::forward<F>(callback), site));
  }

  /// Runs `callback` once after `delay`, which is rounded and clamped as the profile's engine does.
  template <class F>
  TimerId set_timeout(F&& callback, Milliseconds delay = {}, Site site = Site::current()) {
    return start_timeout(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                         delay, false, site);
  }

  /// Like `set_timeout`, but repeats until it is cleared.
  template <class F>
  TimerId set_interval(F&& callback, Milliseconds delay, Site site = Site::current()) {
    return start_timeout(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                         delay, true, site);
  }

  /// Runs `callback` in Node's check phase. Under the browser profile it is a posted task.
  template <class F>
  CallbackId set_immediate(F&& callback, Site site = Site::current()) {
    return start_immediate(detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Runs `callback` in the next rendering step. It may take the frame's `TimePoint`.
  template <class F>
  CallbackId request_animation_frame(F&& callback, Site site = Site::current()) {
    return start_frame(
        detail::TaskInit(detail::bind_late<detail::frame_time>(std::forward<F>(callback), site)),
        site);
  }

  /// Runs `callback` when no task is ready. It may take an `IdleDeadline`.
  template <class F>
  CallbackId request_idle_callback(F&& callback, IdleOptions options = {},
                                   Site site = Site::current()) {
    return start_idle(
        detail::TaskInit(detail::bind_late<detail::idle_deadline>(std::forward<F>(callback), site)),
        options, site);
  }

  /// Cancels any callback that has an id, and returns true if it was still pending.
  bool clear(CallbackId id);
  /// These three are JavaScript's names for `clear`.
  bool clear_timeout(TimerId id) { return clear(id); }
  bool clear_interval(TimerId id) { return clear(id); }
  bool clear_immediate(CallbackId id) { return clear(id); }

  /// Restarts the delay of a `set_timeout` or `set_interval`, even from its own callback. Returns
  /// false if the timer has ended. Throws `std::invalid_argument` for any other kind of callback.
  bool refresh(TimerId id);
  /// Converts a `CallbackId::number()` back to an id. If that callback has ended, the returned id
  /// refers to nothing.
  [[nodiscard]] CallbackId id_of(double number) const;

  /// These two are also JavaScript's names for `clear`.
  bool cancel_animation_frame(CallbackId id) { return clear(id); }
  bool cancel_idle_callback(CallbackId id) { return clear(id); }

  // Rendering.

  /// Calls `hook` at the end of each rendering step. It may take the frame's `TimePoint`. Setting
  /// the hook does not request a frame.
  template <class F>
  void on_render(F&& hook, Site site = Site::current()) {
    set_render_hook(detail::to_shared_function<TimePoint>(site, std::forward<F>(hook)), site);
  }

  /// Requests one rendering step.
  void request_render(Site site = Site::current());
  /// Changes the frame rate, and makes the loop time its own frames again after `begin_frame`.
  void set_frame_rate(double per_second);

  // The rest of Node's phases.

  /// Runs `callback` once, in the pending phase, where Node reports I/O errors that were known
  /// immediately.
  template <class F>
  void queue_pending(F&& callback, Site site = Site::current()) {
    enqueue(Source::pending, detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Runs `hook` in each idle phase until it is cleared. While such a hook exists, the loop never
  /// sleeps.
  template <class F>
  CallbackId on_idle_phase(F&& hook, Site site = Site::current()) {
    return start_hook(detail::TaskInit(detail::repeatable(site, std::forward<F>(hook))), true,
                      site);
  }

  /// Runs `hook` in each prepare phase, just before the loop may sleep, until it is cleared.
  template <class F>
  CallbackId on_prepare(F&& hook, Site site = Site::current()) {
    return start_hook(detail::TaskInit(detail::repeatable(site, std::forward<F>(hook))), false,
                      site);
  }

  /// Runs `callback` once, in the close phase.
  template <class F>
  void queue_close(F&& callback, Site site = Site::current()) {
    enqueue(Source::close, detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Node's `beforeExit`: `run()` calls `hook` each time the loop runs out of work, and continues
  /// if the hook adds more.
  template <class F>
  void on_before_exit(F&& hook, Site site = Site::current()) {
    set_before_exit(detail::to_shared_function<>(site, std::forward<F>(hook)), site);
  }

  // Native timers: exact to the nanosecond, never clamped, run in order of deadline.

  /// Runs `callback` once after `delay`.
  template <class F>
  TimerId after(Delay delay, F&& callback, Site site = Site::current()) {
    return start_after(detail::TaskInit(std::forward<F>(callback)), delay.length(), site);
  }

  /// Runs `callback` once at `deadline`.
  template <class F>
  TimerId at(TimePoint deadline, F&& callback, Site site = Site::current()) {
    return start_at(detail::TaskInit(std::forward<F>(callback)), deadline, site);
  }

  /// Runs `callback` every `period`, which must be positive. A late run does not shift later runs.
  template <class F>
  TimerId every(Delay period, F&& callback, Missed missed = Missed::skip,
                Site site = Site::current()) {
    return start_every(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                       period.length(), missed, site);
  }

  /// Stops the callback from keeping the loop alive. It still runs if the loop is running.
  void unref(CallbackId id);
  /// Undoes `unref`.
  void ref(CallbackId id);
  /// Returns false if the callback is unreferenced or has ended.
  [[nodiscard]] bool has_ref(CallbackId id) const;

  // Other threads.

  /// Returns a `Sender` that keeps the loop alive until its last copy is destroyed.
  [[nodiscard]] Sender sender(Site site = Site::current()) const;
  /// Returns a `Sender` that does not keep the loop alive.
  [[nodiscard]] Sender weak_sender() const;

  // Errors. A hook takes a `std::exception_ptr`. An exception from the `on_error` hook is thrown
  // out of `run()`. An exception from another hook is treated like one from a callback.

  /// Passes exceptions from callbacks to `hook`, instead of throwing them out of `run()`. It also
  /// gets unhandled rejections, unless `on_unhandled_rejection` is set.
  template <class F>
  void on_error(F&& hook, Site site = Site::current()) {
    set_hook(Hook::error,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  /// Passes unhandled rejections to `hook`, instead of throwing them out of `run()`.
  template <class F>
  void on_unhandled_rejection(F&& hook, Site site = Site::current()) {
    set_hook(Hook::unhandled_rejection,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  /// Calls `hook` when a rejection that was reported as unhandled later gets a handler.
  template <class F>
  void on_rejection_handled(F&& hook, Site site = Site::current()) {
    set_hook(Hook::rejection_handled,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  // Replay.

  /// Returns a random number generator that is seeded with `LoopOptions::seed`.
  [[nodiscard]] Random& random();
  /// Returns a fingerprint of the run so far, on the simulated clock: the queue and time of each
  /// task, the order of pool jobs, each message of a simulated network, and each `note`.
  [[nodiscard]] std::uint64_t digest() const;
  /// Adds `text` to the digest.
  void note(std::string_view text);

  // Debugging.

  /// Returns the tasks, timers, operations, listeners and senders that keep the loop alive.
  [[nodiscard]] std::vector<Waiter> keeping_alive() const;

  /// Returns the coroutines and handlers that wait on a pending promise.
  [[nodiscard]] std::vector<Waiter> waiters() const;
  /// Returns the chains of awaits, grouped by owner, with the oldest wait first. Equal chains are
  /// counted together.
  [[nodiscard]] std::vector<AwaitChain> await_tree() const;

 private:
  friend detail::LoopParts& detail::parts_of(const Loop& loop);

  enum class Hook : std::uint8_t { error, unhandled_rejection, rejection_handled };

  /// Throws on any thread except the loop's.
  [[nodiscard]] detail::PromiseContext& context() const {
    if (detail::current_context != context_) [[unlikely]]
      refuse_caller();
    return *context_;
  }

  [[noreturn]] void refuse_caller() const;

  template <class F>
  detail::Microtask& microtask(F&& callback, Site site) {
    detail::Microtask& made =
        *new detail::CallableMicrotask<std::decay_t<F>>(site, std::forward<F>(callback));
    const bool is_plain =
        context_->running->owner->host() == nullptr && detail::current_locals == nullptr;
    return is_plain ? made : in_context(made);
  }

  /// Gives `microtask` the running code's `Local` values, and its simulated host.
  static detail::Microtask& in_context(detail::Microtask& microtask);

  void run_until_settled(detail::PromiseState& state, Site site);
  TimerId start_timeout(detail::TaskInit callback, Milliseconds delay, bool repeats, Site site);
  CallbackId start_immediate(detail::TaskInit callback, Site site);
  CallbackId start_frame(detail::TaskInit callback, Site site);
  CallbackId start_idle(detail::TaskInit callback, IdleOptions options, Site site);
  CallbackId start_hook(detail::TaskInit hook, bool idle_phase, Site site);
  PostResult post_task(detail::TaskInit task, Site site);
  PostResult post_to(Source source, detail::TaskInit task, Site site);
  void enqueue(Source source, detail::TaskInit task, Site site);
  void set_render_hook(std::function<void(TimePoint)> hook, Site site);
  void set_before_exit(std::function<void()> hook, Site site);
  TimerId start_after(detail::TaskInit callback, Duration delay, Site site);
  TimerId start_at(detail::TaskInit callback, TimePoint deadline, Site site);
  TimerId start_every(detail::TaskInit callback, Duration period, Missed missed, Site site);
  void set_hook(Hook hook, std::function<void(std::exception_ptr)> function);

  /// Owned, but left alone if the process exits while the loop is in use.
  detail::LoopParts* parts_;
  detail::PromiseContext* context_;
};

}  // namespace tickloop
