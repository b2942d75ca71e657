// Coroutines and promise chains. node_side.js has the same workloads for Node.
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t trips = 10'000;

/// Counts only the trips at which the other coroutine had its turn.
struct Turns {
  void take(int player) { done += std::exchange(last, player) != player ? 1 : 0; }

  std::int64_t done = 0;
  int last = -1;
};

tl::Promise<void> await_settled(Turns& turns, int player) {
  const auto settled = tl::Promise<void>::resolve();
  for (std::int64_t count = 0; count < trips / 2; ++count) {
    co_await settled;
    turns.take(player);
  }
}

tl::Promise<void> await_yield(Turns& turns, int player) {
  for (std::int64_t count = 0; count < trips / 2; ++count) {
    co_await tl::yield();
    turns.take(player);
  }
}

using AsioExecutor = asio::io_context::executor_type;

asio::awaitable<void, AsioExecutor> await_post(AsioExecutor executor, Turns& turns, int player) {
  for (std::int64_t count = 0; count < trips / 2; ++count) {
    co_await asio::post(executor, asio::use_awaitable_t<AsioExecutor>());
    turns.take(player);
  }
}

template <auto Play>
void await_tickloop(State& state) {
  Tickloop subject;
  measure(state, trips, [&] {
    Turns turns;
    for (const int player : {0, 1}) Play(turns, player);
    subject.run();
    return turns.done;
  });
}

void await_asio(State& state) {
  Asio subject;
  measure(state, trips, [&] {
    Turns turns;
    const AsioExecutor executor = subject.context.get_executor();
    for (const int player : {0, 1})
      asio::co_spawn(executor, await_post(executor, turns, player), asio::detached);
    subject.run();
    return turns.done;
  });
}

template <std::int64_t Links>
void then_chain(State& state) {
  Tickloop subject;
  measure(state, Links, [&] {
    auto chain = tl::Promise<std::int64_t>::resolve(0);
    for (std::int64_t count = 0; count < Links; ++count)
      chain = chain.then([](std::int64_t value) { return value + 1; });
    return subject.loop.run_until(std::move(chain));
  });
}

const bool promises_added = add("await/tickloop", await_tickloop<await_settled>) &&
                            add("await/tickloop_yield", await_tickloop<await_yield>) &&
                            add("await/asio", await_asio) &&
                            add("then_chain/tickloop", then_chain<1000>) &&
                            add("then_chain_100k/tickloop", then_chain<100'000>) &&
                            add("then_chain_1m/tickloop", then_chain<1'000'000>);

}  // namespace
}  // namespace bench
