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

/// `start` is given the task, and gives the id of its timer.
template <class F>
Promise<void> wait_for_timer(const std::stop_token& stop, Site site, const F& start) {
  detail::Timers& timers = detail::this_sources().timers;
  const auto describe = [site] { return "sleep at " + to_string(site); };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> slept = with_resolvers();
  const TimerId timer =
      start(timers, TaskInit(wake_up_task(std::move(slept.resolver), stop, describe)));
  const auto clear = [&timers, timer] {
    timers.clear(timer);
    return true;
  };
  detail::cancel_on(stop, detail::Access::state(slept.promise), describe, clear, site);
  return std::move(slept.promise);
}

/// `queue` is given the task.
template <class F>
Promise<void> wait_for_task(const std::stop_token& stop, Site site, const F& queue) {
  detail::Core& core = detail::this_core();
  const auto describe = [] { return "yield"; };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> turn = with_resolvers();
  queue(core, TaskInit(wake_up_task(std::move(turn.resolver), stop, describe)));
  detail::cancel_on(stop, detail::Access::state(turn.promise), describe, site);
  return std::move(turn.promise);
}

/// Gives the id of the timer, if there is a delay.
template <class F>
TimerId queue_task(F task, TaskOptions options, Site site) {
  detail::Core& core = detail::this_core();
  auto queue = [&core, task = std::move(task), source = detail::source_of(options.priority),
                site]() mutable { core.queues.add(source, TaskInit(std::move(task)), site); };
  if (const Duration delay = Delay(options.delay).length(); delay != Duration::zero())
    return detail::current_sources->timers.start_at(TaskInit(std::move(queue)),
                                                    detail::later(core.clock.now(), delay), site,
                                                    detail::Kind::delayed_post);
  queue();
  return {};
}

}  // namespace

void detail::continue_after_checkpoint(Microtask& microtask) {
  current_core->dispatcher.checkpoint.continue_with(owned(microtask));
}

void detail::post_owned(Microtask& microtask, TaskOptions options, PromiseState& result,
                        const std::stop_token& stop) {
  const Site site = microtask.site;
  OwnedTask task(owned(microtask));
  if (!stop.stop_possible() && !(options.delay > Milliseconds::zero())) {
    queue_task(std::move(task), options, site);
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
  const auto withdraw = [&result, timer = queue_task(std::move(checked), options, site)] {
    if (!result.claim()) return false;
    current_sources->timers.clear(timer);
    return true;
  };
  cancel_on(stop, result, describe, withdraw, site);
}

Promise<void> sleep_for(Delay delay, const std::stop_token& stop, Site site) {
  return sleep_until(detail::later(detail::this_core().clock.now(), delay.length()), stop, site);
}

Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop, Site site) {
  return wait_for_timer(stop, site, [&](detail::Timers& timers, TaskInit task) {
    return timers.start_at(task, deadline, site);
  });
}

Promise<void> set_timeout(Milliseconds delay, const std::stop_token& stop, Site site) {
  return wait_for_timer(stop, site, [&](detail::Timers& timers, TaskInit task) {
    return timers.start_timeout(task, delay, false, site);
  });
}

Promise<void> yield(const std::stop_token& stop, Site site) {
  return wait_for_task(stop, site, [&](detail::Core& core, TaskInit task) {
    if (core.rules.phases) {
      detail::current_sources->immediates.add(task, site);
    } else {
      core.queues.add(Source::posted, task, site);
    }
  });
}

Promise<void> scheduler_yield(const std::stop_token& stop, Site site) {
  return scheduler_yield(detail::priority_of(detail::this_core().dispatcher.source), stop, site);
}

Promise<void> scheduler_yield(Priority priority, const std::stop_token& stop, Site site) {
  return wait_for_task(stop, site, [&](detail::Core& core, TaskInit task) {
    core.queues.add(detail::yield_source_of(priority), task, site);
  });
}

}  // namespace tickloop
