#include "tickloop/sleep.hpp"

#include <system_error>

#include "loop/engine.hpp"

namespace tickloop {

using detail::Engine;
using detail::TaskInit;

detail::Timeout::Timeout(Duration limit, Site site) {
  Engine& engine = Engine::current();
  Deferred<void> expiry = with_resolvers();
  expiry_ = expiry.promise;
  auto expire = [resolver = std::move(expiry.resolver), site] {
    resolver.reject(std::system_error(std::make_error_code(std::errc::timed_out),
                                      "with_timeout at " + to_string(site)));
  };
  timer_ =
      engine.timers.start_at(TaskInit(std::move(expire)), later(engine.clock.now(), limit), site);
}

detail::Timeout::~Timeout() {
  if (timer_ != TimerId{}) static_cast<Engine*>(current_loop)->clear(timer_);
}

void detail::post_even_if_closed(Priority priority, TaskInit task, Site site) {
  Engine& engine = Engine::current();
  if (priority == Priority::user_visible) {
    engine.post(task, site, Admission::ignore_close);
  } else {
    engine.enqueue(priority == Priority::background ? Source::background : Source::user_blocking,
                   task, site);
  }
}

Promise<void> sleep_for(Delay delay, Site site) {
  return sleep_until(detail::later(Engine::current().clock.now(), delay.length()), site);
}

Promise<void> sleep_until(TimePoint deadline, Site site) {
  Deferred<void> slept = with_resolvers();
  Engine::current().timers.start_at(
      TaskInit([resolver = std::move(slept.resolver)] { resolver.resolve(); }), deadline, site);
  return std::move(slept.promise);
}

Promise<void> yield(Site site) {
  Engine& engine = Engine::current();
  Deferred<void> turn = with_resolvers();
  auto task = [resolver = std::move(turn.resolver)] { resolver.resolve(); };
  if (engine.rules.phases) {
    engine.enqueue(Source::immediate, std::move(task), site);
  } else {
    engine.post(std::move(task), site, detail::Admission::ignore_close);
  }
  return std::move(turn.promise);
}

}  // namespace tickloop
