// The whole seam between a loop and the I/O library, which includes nothing else above promise/.
//
// It offers five kinds of object: a `LoopResource` belongs to a loop, an `Operation` is out on
// another thread, a `Watcher` has a descriptor polled, an `Alarm` waits for the loop's deadline,
// and a `PendingWait` can be cancelled. The functions act on the loop of the calling thread.
#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "core/replay.hpp"
#include "core/resource.hpp"
#include "core/teardown.hpp"
#include "inbox/inbox.hpp"
#include "inbox/pool_thread.hpp"
#include "promise/host_owner.hpp"
#include "promise/owner_tree.hpp"
#include "sources/alarm.hpp"
#include "sources/last_poll.hpp"
#include "sources/operation.hpp"
#include "sources/watcher.hpp"
#include "sync/wait_queue.hpp"
#include "tickloop/callbacks.hpp"

namespace tickloop::detail {

TimePoint loop_time();
bool clock_is_simulated();
Replay& replay();

void enqueue(Source source, TaskInit task, Site site);
/// Runs `microtask` when the present checkpoint is over, and another checkpoint after it.
void after_checkpoint(Microtask& microtask) noexcept;
/// Returns true if other descriptors are ready, and `reply` is to run in a burst with theirs. It
/// must run no callback.
bool hold_reply(Microtask& reply) noexcept;
TimerId start_timer(Duration delay, TaskInit task, Site site);
/// An unreferenced timer that counts as I/O.
TimerId run_as_io_at(TimePoint time, TaskInit task, Site site);
/// Also clears any other callback. Does nothing once the loop is gone.
void clear_timer(CallbackId id) noexcept;
const Inbox& own_inbox() noexcept;
/// For the end of an `Io` that has withdrawn its `Alarm`. Of the last, the loop keeps the `grace`
/// that is left.
void tear_down_for_io(Duration grace) noexcept;
/// Tells a monitor that the accept at `site` has had no descriptor for `waited`.
void report_shortage(Site site, Duration waited) noexcept;
/// As `fail_later`, for a write. If the loop ends first, the teardown reports it.
Promise<void> refuse_write(std::exception_ptr error, Site site);

/// A promise that rejects in the pending phase, for an I/O error that is known at once.
template <class T>
[[gnu::noinline]] Promise<T> fail_later(std::exception_ptr error, Site site) {
  if (is_muted()) return Promise<T>::reject(std::move(error));
  Deferred<T> failure = with_resolvers<T>();
  auto reject = [resolver = std::move(failure.resolver), error = std::move(error)] {
    resolver.reject(error);
  };
  enqueue(Source::pending, TaskInit(std::move(reject)), site);
  return std::move(failure.promise);
}

/// A call that returns a promise reports a bad argument by returning this.
template <class T>
[[gnu::cold]] Promise<T> bad_argument(const std::string& complaint, Site site) {
  return fail_later<T>(std::make_exception_ptr(std::invalid_argument("tickloop: " + complaint)),
                       site);
}

/// Returns `start()`. If that throws `std::invalid_argument`, returns a promise that rejects with
/// it.
template <class F>
std::invoke_result_t<const F&> rejecting_bad_arguments(Site site, const F& start) try {
  return start();
} catch (const std::invalid_argument&) {
  return fail_later<Unwrapped<std::invoke_result_t<const F&>>>(std::current_exception(), site);
}

}  // namespace tickloop::detail
