// Prints its await tree on a thread of its own, and stops for a debugger.
#include <csignal>
#include <iostream>
#include <thread>
#include <tickloop/runtime.hpp>

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

tl::Promise<void> rpc(tl::Semaphore& slots) { const tl::Permit permit = co_await slots.acquire(); }

tl::Promise<void> order(tl::Semaphore& slots) {
  tl::label("17");
  const auto limited = tl::with_timeout([&slots] { return rpc(slots); }, 1h);
  co_await limited;
}

tl::Promise<void> both(tl::Promise<void> first) {
  const auto second = tl::sleep_for(1h);
  co_await tl::all(first, second);
}

tl::Promise<void> group(tl::Semaphore& slots) {
  const auto scoped =
      tl::with_scope([&slots](tl::Scope& scope) { scope.spawn([&slots] { return rpc(slots); }); });
  co_await scoped;
}

void wait_in_many_ways() {
  tl::Loop loop({.clock = tl::Clock::simulated});
  tl::Semaphore slots(1);
  const auto taken = slots.try_acquire();
  const auto answer = tl::with_resolvers();
  tl::Scope scope;
  order(slots);
  loop.advance(4s);
  group(slots);
  loop.advance(1s);
  const auto handled = answer.promise.then([] {});
  loop.advance(1s);
  both(handled);
  loop.advance(200ms);
  for (int count = 0; count < 3; ++count) scope.spawn([&] { return rpc(slots); });
  std::cout << to_string(loop.await_tree()) << '\n' << std::flush;
  static_cast<void>(std::raise(SIGTRAP));
}

}  // namespace

int main() { std::thread(wait_in_many_ways).join(); }
