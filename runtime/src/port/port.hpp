// The whole interface between a loop and the I/O library, which includes no other header from the
// layers above promise/.
//
// It offers five kinds of object: a `LoopResource` belongs to a loop, an `Operation` is pending on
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
/// Runs `microtask` when the current checkpoint is over, followed by another checkpoint.
void after_checkpoint(Microtask& microtask) noexcept;
/// If other descriptors are ready, keeps `reply` to run in one burst with their replies, and
/// returns true. `reply` must not run any callback.
bool hold_reply(Microtask& reply) noexcept;
TimerId start_timer(Duration delay, TaskInit task, Site site);
/// Starts an unreferenced timer whose task counts as I/O.
TimerId run_as_io_at(TimePoint time, TaskInit task, Site site);
/// Clears a timer or any other callback with an id. Does nothing once the loop is destroyed.
void clear_timer(CallbackId id) noexcept;
const Inbox& own_inbox() noexcept;
/// Called when an `Io` is destroyed, after it has withdrawn its `Alarm`. Waits up to `grace` for
/// accepted writes. After the last `Io`, the loop keeps the unused `grace` for its own teardown.
void tear_down_for_io(Duration grace) noexcept;
/// Notifies the monitor, if any, that the accept at `site` has lacked a free descriptor for
/// `waited`.
void report_shortage(Site site, Duration waited) noexcept;
/// Like `fail_later`, for a write. If the loop ends first, the teardown reports the error.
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

/// Whether a write that fails now needs a line on standard error, because the handler of its
/// promise was cancelled or destroyed with its scope. A teardown makes its own report.
inline bool has_lost_its_handler(const PromiseState& write,
                                 const std::exception_ptr& reason) noexcept {
  return write.handled() && write.reactions().empty() && !write.has_handles() &&
         unheard_losses() == nullptr && !is_cancellation(reason);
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
