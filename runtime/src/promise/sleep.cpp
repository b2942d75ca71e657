#include "tickloop/sleep.hpp"

#include "loop/engine.hpp"
#include "tickloop/detail/cancellation.hpp"

namespace tickloop {
namespace {

using detail::Engine;
using detail::TaskInit;

/// The task that ends a wait for time. A stop from another thread may still be on its way.
template <class Describe>
auto waker(Resolver<void> resolver, std::stop_token stop, Describe describe) {
  return [resolver = std::move(resolver), stop = std::move(stop), describe] {
    if (stop.stop_requested()) {
      resolver.reject(detail::cancellation_of(describe));
    } else {
      resolver.resolve();
    }
  };
}

/// A task that runs a job, unless the job's owner has taken it out.
class JobTask {
 public:
  explicit JobTask(detail::Job& job) noexcept { job_.push_back(job); }
  JobTask(JobTask&& other) noexcept { job_.splice(other.job_); }
  ~JobTask() {
    if (!job_.empty()) job_.pop_front().drop();
  }

  void operator()() {
    if (!job_.empty()) job_.pop_front().run();
  }

 private:
  detail::List<detail::Job> job_;
};

}  // namespace

void detail::post_job(Job& job, Priority priority) {
  Engine& engine = Engine::current();
  const Site site = job.site;
  JobTask task(owned(job));
  if (priority == Priority::user_visible) {
    engine.post(std::move(task), site, Admission::ignore_close);
  } else {
    engine.enqueue(priority == Priority::background ? Source::background : Source::user_blocking,
                   std::move(task), site);
  }
}

Promise<void> sleep_for(Delay delay, const std::stop_token& stop, Site site) {
  return sleep_until(detail::later(Engine::current().clock.now(), delay.length()), stop, site);
}

Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop, Site site) {
  Engine& engine = Engine::current();
  const auto describe = [site] { return "sleep at " + to_string(site); };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> slept = with_resolvers();
  const TimerId timer = engine.timers.start_at(
      TaskInit(waker(std::move(slept.resolver), stop, describe)), deadline, site);
  detail::cancel_on(stop, slept.promise, describe, [&engine, timer] { engine.clear(timer); }, site);
  return std::move(slept.promise);
}

Promise<void> yield(const std::stop_token& stop, Site site) {
  Engine& engine = Engine::current();
  const auto describe = [] { return "yield"; };
  if (stop.stop_requested()) return detail::cancelled_at_once<void>(describe);
  Deferred<void> turn = with_resolvers();
  auto task = waker(std::move(turn.resolver), stop, describe);
  if (engine.rules.phases) {
    engine.enqueue(Source::immediate, std::move(task), site);
  } else {
    engine.post(std::move(task), site, detail::Admission::ignore_close);
  }
  detail::cancel_on(stop, turn.promise, describe, [] {}, site);
  return std::move(turn.promise);
}

}  // namespace tickloop
