// The event loop. Every call is for the thread that made the loop, and throws `std::logic_error`
// on any other; other threads use a `Sender`.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tickloop/awaits.hpp"
#include "tickloop/callbacks.hpp"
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

class Loop;

namespace detail {
class LoopParts;
LoopParts& parts_of(const Loop& loop);

// The arguments of the frame or idle callback that is running.
TimePoint frame_time();
IdleDeadline idle_deadline();

/// Makes a task of a callback whose argument is known only when it runs.
template <auto Argument, class F>
auto bind_late(F&& callback, Site site) {
  return [site, full = with_optional_arguments<decltype(Argument())>(std::forward<F>(
                    callback))]() mutable { static_cast<void>(call_once(site, full, Argument())); };
}
}  // namespace detail

/// A thread has at most one loop. The code before `run()` is the main script.
///
/// A callback may be move-only, and may be a coroutine: it is then kept alive until its promise
/// settles. An exception from a callback, or a rejection that nobody handles, leaves the running
/// call unless a hook is set; the loop can run again afterwards, in the same order.
class Loop {
 public:
  explicit Loop(LoopOptions options = {});
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  /// Destroys, without running them, the callbacks and coroutines that still wait.
  ~Loop();

  // Running.

  /// Runs until nothing referenced is left, or until `stop()`.
  RunResult run(Site site = Site::current());

  // The next two are a host's steps. They also run unreferenced work that is due, but do not wait
  // for it. During a callback, as from a modal dialog's loop, they do nothing and say `nested`; the
  // descriptor is then quiet, and there is no next deadline, until the outer call returns.

  /// Runs one turn, and does not wait for work.
  RunResult run_once(Site site = Site::current());
  /// Runs for `budget`, which is checked after each callback.
  RunResult run_for(Delay budget, WhenIdle when_idle = WhenIdle::wait, Site site = Site::current());

  /// Runs until `promise` settles, and gives its value or throws its reason. Throws
  /// `std::runtime_error` if the loop is stopped or empties first.
  template <class T>
  T run_until(Promise<T> promise, Site site = Site::current()) {
    auto& state = detail::Access::state(promise);
    run_until_settled(state, site);
    return state.result();
  }

  /// Ends the running call, or else the next, after the current callback and its checkpoint.
  void stop();
  /// Refuses new posts, and lets `run()` end though `Sender`s remain. Accepted posts still run.
  void close();

  /// Closes the loop and ends all its work by a deadline. While it drains, the loop's own thread
  /// can still post. Not from a callback.
  ShutdownReport shutdown(ShutdownOptions options = {}, Site site = Site::current());

  // Inside a host's own loop.

  /// When the loop should next be stepped: now if work is ready, and nothing if only another thread
  /// or a descriptor can bring any. It is never too late, and with many cleared timers may be
  /// early.
  [[nodiscard]] std::optional<TimePoint> next_deadline() const;
  /// A descriptor that is readable whenever a step has something to do, timers included. The loop
  /// owns it. From this call on, the loop counts as asleep between steps.
  [[nodiscard]] int descriptor();

  /// Runs the microtasks that the host's own code has queued. It does nothing during a callback,
  /// whose own checkpoint follows.
  void checkpoint(Site site = Site::current());
  /// Runs a rendering step for `time`, if one is wanted: at once, or if called during a callback,
  /// after it. From then on only this call begins a frame, until `set_frame_rate`.
  void begin_frame(TimePoint time, Site site = Site::current());

  /// Calls `callback` as I/O while `descriptor` is ready. It may take a `Readiness`. Throws
  /// `std::system_error` if the descriptor is not open, or has a watch already.
  template <class F>
  Watch watch(int descriptor, Interest interest, F&& callback, Site site = Site::current()) {
    static_cast<void>(context());
    return {descriptor, interest,
            detail::carry_locals(
                detail::to_shared_function<Readiness>(site, std::forward<F>(callback))),
            site};
  }

  // Time.

  [[nodiscard]] TimePoint now() const;
  /// Moves the simulated clock, to stand for time spent in a callback.
  void advance(Delay length);
  [[nodiscard]] const LoopOptions& options() const;
  /// The queue of the task that is running, or whose checkpoint is.
  [[nodiscard]] Source current_source() const;

  // JavaScript's calls.

  /// Queues a task, as `postMessage` does. Says `closed` after `close()`.
  template <class F>
  PostResult post(F&& task, Site site = Site::current()) {
    return post_task(detail::TaskInit(std::forward<F>(task)), site);
  }

  /// As `scheduler.postTask`. A plain `post` is `user_visible`.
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

  template <class F>
  void queue_microtask(F&& callback, Site site = Site::current()) {
    context().add_microtask(microtask(std::forward<F>(callback), site));
  }

  template <class F>
  void next_tick(F&& callback, Site site = Site::current()) {
    context().add_tick(microtask(std::forward<F>(callback), site));
  }

  /// The delay is rounded and clamped as the profile's engine does it.
  template <class F>
  TimerId set_timeout(F&& callback, Milliseconds delay = {}, Site site = Site::current()) {
    return start_timeout(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                         delay, false, site);
  }

  template <class F>
  TimerId set_interval(F&& callback, Milliseconds delay, Site site = Site::current()) {
    return start_timeout(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                         delay, true, site);
  }

  template <class F>
  CallbackId set_immediate(F&& callback, Site site = Site::current()) {
    return start_immediate(detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Runs in the next rendering step. `callback` may take the frame's `TimePoint`.
  template <class F>
  CallbackId request_animation_frame(F&& callback, Site site = Site::current()) {
    return start_frame(
        detail::TaskInit(detail::bind_late<detail::frame_time>(std::forward<F>(callback), site)),
        site);
  }

  /// Runs when no task is ready. `callback` may take an `IdleDeadline`.
  template <class F>
  CallbackId request_idle_callback(F&& callback, IdleOptions options = {},
                                   Site site = Site::current()) {
    return start_idle(
        detail::TaskInit(detail::bind_late<detail::idle_deadline>(std::forward<F>(callback), site)),
        options, site);
  }

  /// Clears any callback that has an id, and says whether it was still to run.
  bool clear(CallbackId id);
  bool clear_timeout(TimerId id) { return clear(id); }
  bool clear_interval(TimerId id) { return clear(id); }
  bool clear_immediate(CallbackId id) { return clear(id); }

  /// Starts the delay of a `set_timeout` or `set_interval` again, also from its own callback. Says
  /// false if the timer has ended. Throws `std::invalid_argument` for any other kind of callback.
  bool refresh(TimerId id);
  /// The id whose `number()` this is, if its callback has yet to end. Otherwise an id that names
  /// nothing.
  [[nodiscard]] CallbackId id_of(double number) const;

  bool cancel_animation_frame(CallbackId id) { return clear(id); }
  bool cancel_idle_callback(CallbackId id) { return clear(id); }

  // Rendering.

  /// `hook` ends each rendering step, and may take the frame's `TimePoint`. It asks for no frame.
  template <class F>
  void on_render(F&& hook, Site site = Site::current()) {
    set_render_hook(detail::to_shared_function<TimePoint>(site, std::forward<F>(hook)), site);
  }

  /// Asks for one rendering step.
  void request_render(Site site = Site::current());
  void set_frame_rate(double per_second);

  // The rest of Node's phases.

  /// Runs once, in the pending phase: the place for an I/O error that was known at once.
  template <class F>
  void queue_pending(F&& callback, Site site = Site::current()) {
    enqueue(Source::pending, detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Runs in each idle phase until cleared. While there is one, the loop never waits.
  template <class F>
  CallbackId on_idle_phase(F&& hook, Site site = Site::current()) {
    return start_hook(detail::TaskInit(detail::repeatable(site, std::forward<F>(hook))), true,
                      site);
  }

  /// Runs in each prepare phase, just before the loop may wait, until cleared.
  template <class F>
  CallbackId on_prepare(F&& hook, Site site = Site::current()) {
    return start_hook(detail::TaskInit(detail::repeatable(site, std::forward<F>(hook))), false,
                      site);
  }

  /// Runs once, in the close phase.
  template <class F>
  void queue_close(F&& callback, Site site = Site::current()) {
    enqueue(Source::close, detail::TaskInit(std::forward<F>(callback)), site);
  }

  /// Node's `beforeExit`: `run()` calls `hook` each time that nothing referenced is left, and goes
  /// on if it adds work.
  template <class F>
  void on_before_exit(F&& hook, Site site = Site::current()) {
    set_before_exit(detail::to_shared_function<>(site, std::forward<F>(hook)), site);
  }

  // Native timers: exact to the nanosecond, never clamped, run in order of deadline.

  template <class F>
  TimerId after(Delay delay, F&& callback, Site site = Site::current()) {
    return start_after(detail::TaskInit(std::forward<F>(callback)), delay.length(), site);
  }

  template <class F>
  TimerId at(TimePoint deadline, F&& callback, Site site = Site::current()) {
    return start_at(detail::TaskInit(std::forward<F>(callback)), deadline, site);
  }

  /// Keeps to the grid of `period`, which must be positive, however late a run was.
  template <class F>
  TimerId every(Delay period, F&& callback, Missed missed = Missed::skip,
                Site site = Site::current()) {
    return start_every(detail::TaskInit(detail::repeatable(site, std::forward<F>(callback))),
                       period.length(), missed, site);
  }

  /// An unreferenced callback runs if the loop does, but does not keep it running.
  void unref(CallbackId id);
  void ref(CallbackId id);
  /// False too for a callback that has ended.
  [[nodiscard]] bool has_ref(CallbackId id) const;

  // Other threads.

  /// Keeps `run()` going until its last copy is gone.
  [[nodiscard]] Sender sender(Site site = Site::current()) const;
  /// Does not keep `run()` going.
  [[nodiscard]] Sender weak_sender() const;

  // Errors. A hook takes a `std::exception_ptr`. An exception from `on_error`'s hook leaves
  // `run()`; one from another hook is an error like any other.

  template <class F>
  void on_error(F&& hook, Site site = Site::current()) {
    set_hook(Hook::error,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  template <class F>
  void on_unhandled_rejection(F&& hook, Site site = Site::current()) {
    set_hook(Hook::unhandled_rejection,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  /// Called when a rejection that was reported as unhandled gets a handler after all.
  template <class F>
  void on_rejection_handled(F&& hook, Site site = Site::current()) {
    set_hook(Hook::rejection_handled,
             detail::to_shared_function<std::exception_ptr>(site, std::forward<F>(hook)));
  }

  // Replay.

  /// Random numbers from the loop's seed.
  [[nodiscard]] Random& random();
  /// A fingerprint of the run so far, on the simulated clock: the queue and time of each task, the
  /// order of pool microtasks, each message of a simulated network, and each `note`.
  [[nodiscard]] std::uint64_t digest() const;
  void note(std::string_view text);

  // Looking inside.

  /// The tasks, timers, operations, listeners and senders that keep `run()` going.
  [[nodiscard]] std::vector<Waiter> keeping_alive() const;

  /// The coroutines and handlers that wait on a pending promise.
  [[nodiscard]] std::vector<Waiter> waiters() const;
  /// Returns who waits for what, by owner, with the oldest wait first. Equal chains are counted
  /// together.
  [[nodiscard]] std::vector<AwaitChain> await_tree() const;

 private:
  friend detail::LoopParts& detail::parts_of(const Loop& loop);

  enum class Hook : std::uint8_t { error, unhandled_rejection, rejection_handled };

  /// Throws on any thread but the loop's.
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
