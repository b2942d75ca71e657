#include "tickloop/sleep.hpp"

#include <system_error>

#include "loop/engine.hpp"
#include "tickloop/detail/cancellation.hpp"

namespace tickloop {

using detail::Engine;
using detail::TaskInit;

detail::Timeout::Timeout(Duration limit, const std::stop_token& stop, Site site) {
  Engine& engine = Engine::current();
  Deferred<void> expiry = with_resolvers();
  expiry_ = expiry.promise;
  auto expire = [resolver = std::move(expiry.resolver), site, limit] {
    resolver.reject(std::system_error(std::make_error_code(std::errc::timed_out),
                                      "with_timeout at " + to_string(site) + " gave up after " +
                                          std::to_string(limit / std::chrono::microseconds(1)) +
                                          " us"));
  };
  timer_ = start_timer(engine, limit, TaskInit(std::move(expire)), site);
  cancel_on(stop, expiry_, [] { return "with_timeout"; }, [] {}, site);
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

Promise<void> sleep_for(Delay delay, const std::stop_token& stop, Site site) {
  return sleep_until(detail::later(Engine::current().clock.now(), delay.length()), stop, site);
}

Promise<void> sleep_until(TimePoint deadline, const std::stop_token& stop, Site site) {
  Engine& engine = Engine::current();
  Deferred<void> slept = with_resolvers();
  const TimerId timer = engine.timers.start_at(
      TaskInit([resolver = std::move(slept.resolver)] { resolver.resolve(); }), deadline, site);
  detail::cancel_on(
      stop, slept.promise, [site] { return "sleep at " + to_string(site); },
      [&engine, timer] { engine.clear(timer); }, site);
  return std::move(slept.promise);
}

Promise<void> yield(const std::stop_token& stop, Site site) {
  Engine& engine = Engine::current();
  Deferred<void> turn = with_resolvers();
  auto task = [resolver = std::move(turn.resolver)] { resolver.resolve(); };
  if (engine.rules.phases) {
    engine.enqueue(Source::immediate, std::move(task), site);
  } else {
    engine.post(std::move(task), site, detail::Admission::ignore_close);
  }
  detail::cancel_on(stop, turn.promise, [] { return "yield"; }, [] {}, site);
  return std::move(turn.promise);
}

}  // namespace tickloop
