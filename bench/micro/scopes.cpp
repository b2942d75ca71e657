// What scopes and timeouts cost, with many coroutines that each repeat one step.
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t steps = 20'000;

/// A step is done if it returns or throws as `Throws` says.
template <bool Throws, class Coroutine, class F>
Coroutine repeat_step(F step, std::int64_t times, std::int64_t& done) {
  for (; times > 0; --times) {
    try {
      auto pending = step();
      co_await std::move(pending);
      done += Throws ? 0 : 1;
    } catch (const std::system_error&) {
      done += Throws ? 1 : 0;
    }
  }
}

template <bool Throws = false, class F>
auto our_steps(std::int64_t width, F step, bool in_scope = true) {
  return [=](State& state) {
    Tickloop subject;
    tl::Scope scope;
    measure(state, steps, [&] {
      std::int64_t done = 0;
      const auto start = [&] {
        return repeat_step<Throws, tl::Promise<void>>([&] { return step(scope); }, steps / width,
                                                      done);
      };
      for (std::int64_t count = 0; count < width; ++count) in_scope ? scope.spawn(start) : start();
      subject.run();
      return done;
    });
  };
}

template <bool Throws = false, class F>
auto asio_steps(std::int64_t width, F step) {
  return [=](State& state) {
    Asio subject;
    measure(state, steps, [&] {
      std::int64_t done = 0;
      for (std::int64_t count = 0; count < width; ++count)
        asio::co_spawn(subject.context,
                       repeat_step<Throws, asio::awaitable<void>>(
                           [&] { return step(subject.context); }, steps / width, done),
                       asio::detached);
      subject.run();
      return done;
    });
  };
}

tl::Promise<int> quick() {
  co_await tl::ready();
  co_return 1;
}

tl::Promise<void> nap(int depth) {
  const tl::Promise<void> inner = depth == 0 ? tl::sleep_for(1h) : nap(depth - 1);
  co_await inner;
}

asio::awaitable<void> asio_quick(asio::io_context& context) {
  co_await asio::post(context, asio::use_awaitable);
}

asio::awaitable<void> asio_in_time(asio::io_context& context) {
  asio::steady_timer limit(context, 10s);
  limit.async_wait([](std::error_code /*cancelled*/) {});
  co_await asio_quick(context);
}

asio::awaitable<void> asio_nap(asio::steady_timer& timer, int depth) {
  asio::awaitable<void> inner =
      depth == 0 ? timer.async_wait(asio::use_awaitable) : asio_nap(timer, depth - 1);
  co_await std::move(inner);
}

template <bool Throws>
asio::awaitable<void> asio_expire(asio::io_context& context) {
  asio::steady_timer work(context, 1h);
  asio::steady_timer limit(context, 1us);
  limit.async_wait([&](std::error_code error) {
    if (!error) work.cancel();
  });
  std::error_code error;
  if constexpr (Throws) {
    co_await asio_nap(work, 3);
  } else {
    co_await work.async_wait(asio::redirect_error(asio::use_awaitable, error));
  }
}

/// The figure is the longest that a timer waits while a scope of 10,000 coroutines is closed.
void close_large_scope(State& state) {
  Tickloop subject;
  tl::Duration sum{};
  while (state.KeepRunning()) {
    tl::Scope scope;
    for (int count = 0; count < 10'000; ++count) scope.spawn([] { return nap(3); });
    tl::Duration longest{};
    tl::TimePoint last = subject.loop.now();
    const auto look = [&] {
      longest = std::max(longest, subject.loop.now() - std::exchange(last, subject.loop.now()));
    };
    const tl::TimerId timer = subject.loop.every(100us, look);
    subject.loop.run_until(scope.close());
    look();
    subject.loop.clear(timer);
    sum += longest;
  }
  state.counters["timer_held_us"] =
      static_cast<double>(sum / 1us) / static_cast<double>(state.iterations());
}

const auto call_quick = [](tl::Scope& /*scope*/) { return quick(); };

const bool scopes_added =
    add("await_in_scope/tickloop", our_steps(100, call_quick)) &&
    add("await_in_scope/no_scope", our_steps(100, call_quick, false)) &&
    add("spawn/tickloop", our_steps(100, [](tl::Scope& scope) { return scope.spawn(quick); })) &&
    add("spawn/asio", asio_steps(100,
                                 [](asio::io_context& context) {
                                   return asio::co_spawn(context, asio_quick(context),
                                                         asio::use_awaitable);
                                 })) &&
    add("timeout_met/tickloop",
        our_steps(100,
                  [](tl::Scope& /*scope*/) {
                    return tl::with_timeout([](std::stop_token /*stop*/) { return quick(); }, 10s);
                  })) &&
    add("timeout_met/tickloop_tokenless",
        our_steps(100, [](tl::Scope& /*scope*/) { return tl::with_timeout(quick, 10s); })) &&
    add("timeout_met/asio", asio_steps(100, asio_in_time)) &&
    add("timeout_as_value/tickloop",
        our_steps(1000,
                  [](tl::Scope& /*scope*/) {
                    return tl::settled(tl::with_timeout(
                        [](std::stop_token stop) { return tl::sleep_for(1h, stop); }, 1us));
                  })) &&
    add("timeout_as_value/tickloop_tokenless",
        our_steps(1000,
                  [](tl::Scope& /*scope*/) {
                    return tl::settled(tl::with_timeout([] { return tl::sleep_for(1h); }, 1us));
                  })) &&
    add("timeout_as_value/asio", asio_steps(1000, asio_expire<false>)) &&
    add("timeout_thrown/tickloop",
        our_steps<true>(
            1000,
            [](tl::Scope& /*scope*/) { return tl::with_timeout([] { return nap(3); }, 1us); })) &&
    add("timeout_thrown/asio", asio_steps<true>(1000, asio_expire<true>)) &&
    add("close_large_scope/tickloop", close_large_scope);

}  // namespace
}  // namespace bench
