// Uses each part of the runtime that depends on the processor or on the standard library: the inbox
// under several threads, spinning, the cycle counter, stop tokens, coroutines, the header of an
// exception and interned sites.
#include <algorithm>
#include <cstdio>
#include <thread>
#include <tickloop/runtime.hpp>

namespace {

namespace tl = tickloop;
using namespace std::chrono_literals;

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

tl::Promise<int> sum_of(tl::Channel<int> channel) {
  int sum = 0;
  for (std::optional<int> item = 0; item; sum += item.value_or(0))
    item = co_await channel.receive();
  co_return sum;
}

tl::Promise<int> fail(std::shared_ptr<int> owned) {
  co_await tl::yield();
  throw std::move(owned);
}

void check(tl::Profile profile) {
  constexpr int posts = 100'000;
  tl::Loop loop({.profile = profile, .inbox_capacity = 1000});
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}});
  std::array<int, 3> ran{};
  {
    std::vector<std::jthread> producers;
    for (int& count : ran) {
      producers.emplace_back([&count, sender = loop.sender()] {
        for (int number = 0; number < posts; ++number)
          sender.post([&count, number] { require(count++ == number, "a post was out of order"); });
      });
    }
    loop.run();
  }
  require(ran == std::array{posts, posts, posts}, "a post was lost");

  const tl::Channel<int> channel(2);
  const std::jthread feeder([remote = channel.remote()] {
    for (int item = 1; item <= 100; ++item) require(remote.blocking_send(item), "a send failed");
    remote.close();
  });
  require(loop.run_until(sum_of(channel)) == 5050, "an item was lost");

  const auto hour = [](const std::stop_token& stop) { return tl::sleep_for(1h, stop); };
  require(!loop.run_until(tl::settled(tl::with_timeout(hour, 1ms))).fulfilled(),
          "a timeout was missed");

  const auto owned = std::make_shared<int>();
  require(tl::origin_of(loop.run_until(tl::settled(fail(owned))).reason).at(0).name == "fail",
          "an error lost its origin");
  loop.run();
  require(owned.use_count() == 1, "an exception was not destroyed");

  loop.post([] { std::this_thread::sleep_for(200ms); }, tl::Site::intern("script.js", 7));
  loop.run();
  const auto is_the_slow_task = [](const tl::SiteStats& each) {
    return to_string(each.place.site) == "script.js:7" && each.time > 100ms;
  };
  require(std::ranges::any_of(monitor.snapshot().sites, is_the_slow_task),
          "the monitor missed a slow task");
}

}  // namespace

int main() {
  try {
    for (const tl::Profile profile : {tl::Profile::browser, tl::Profile::node}) check(profile);
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
