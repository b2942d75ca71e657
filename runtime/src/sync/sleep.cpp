#include "tickloop/sleep.hpp"

#include "sources/work_sources.hpp"
#include "sync/cancellation.hpp"

namespace tickloop {
namespace {

using detail::TaskInit;

/// The task that ends a wait for time. A stop from another thread may still be on its way.
template <class Describe>
auto wake_up_task(Resolver<void> resolver, std::stop_token stop, Describe describe) {
  return [resolver = std::move(resolver), stop = std::move(stop), describe] {
    if (stop.stop_requested()) {
      resolver.reject(detail::cancellation_of(describe));
    } else {
      resolver.resolve();
    }
  };
}

/// A task that runs a microtask, unless the microtask's owner has taken it out.
class OwnedTask {
 public:
  explicit OwnedTask(detail::Microtask& microtask) noexcept { microtask_.push_back(microtask); }
  OwnedTask(OwnedTask&& other) noexcept { microtask_.splice(other.microtask_); }
  ~OwnedTask() {
    if (!microtask_.empty()) microtask_.pop_front().drop();
  }

  void operator()() {
    if (!microtask_.empty()) microtask_.pop_front().run();
  }

 private:
  detail::List<detail::Microtask> microtask_;
};

}  // namespace

void detail::post_owned(Microtask& microtask, Priority priority, PromiseState& result,
                        const std::stop_token& stop) {
  TaskQueues& queues = this_core().queues;
  const Site site = microtask.site;
  OwnedTask task(owned(microtask));
  if (!stop.stop_possible()) {
    queues.add(source_of(priority), TaskInit(std::move(task)), site);
    return;
  }
  const auto describe = [] { return "post_task"; };
  const auto reject_if_stopped = [stop, describe, state = Handle<PromiseState>(&result)] {
    if (stop.stop_requested() && state->claim()) state->reject(cancellation_of(describe));
  };
  reject_if_stopped();
  if (!result.pending()) return;
  // A stop from another thread may still be on its way when the task comes.
  auto checked = [reject_if_stopped, task = std::move(task)]() mutable {
    reject_if_stopped();
    task();
  };
  queues.add(source_of(priority), TaskInit(std::move(checked)), site);
  cancel_on(stop, result, describe, [&result] { return result.claim(); }, site);
}

Promise<void> sleep_for(Delay delay, const std::stop_token& stop, Site site) {
  return sleep_until(detail::later(detail::this_core().clock.now(), delay.length()), stop, site);
}

Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop, Site site) {
  detail::Timers& timers = detail::this_sources().timers;
  const auto describe = [site] { return "sleep at " + to_string(site); };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> slept = with_resolvers();
  const TimerId timer = timers.start_at(
      TaskInit(wake_up_task(std::move(slept.resolver), stop, describe)), deadline, site);
  const auto clear = [&timers, timer] {
    timers.clear(timer);
    return true;
  };
  detail::cancel_on(stop, detail::Access::state(slept.promise), describe, clear, site);
  return std::move(slept.promise);
}

Promise<void> yield(const std::stop_token& stop, Site site) {
  detail::Core& core = detail::this_core();
  const auto describe = [] { return "yield"; };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> turn = with_resolvers();
  auto task = wake_up_task(std::move(turn.resolver), stop, describe);
  if (core.rules.phases) {
    detail::current_sources->immediates.add(TaskInit(std::move(task)), site);
  } else {
    core.queues.add(Source::posted, TaskInit(std::move(task)), site);
  }
  detail::cancel_on(stop, detail::Access::state(turn.promise), describe, site);
  return std::move(turn.promise);
}

}  // namespace tickloop
