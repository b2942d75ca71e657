#include <nlohmann/json.hpp>

#include "support/fixtures.hpp"

namespace shop {

constexpr int first_line = __LINE__;
tl::Promise<void> rpc(tl::Semaphore& slots) { const tl::Permit permit = co_await slots.acquire(); }
tl::Promise<void> price(tl::Semaphore& slots) { co_await rpc(slots); }
tl::Promise<void> order(tl::Semaphore& slots, std::string id) {
  tl::label(id);
  co_await price(slots);
}
tl::Promise<void> wait_for(tl::Promise<void> promise) { co_await promise; }

tl::Promise<void> recurse(int depth) {
  co_await tl::ready();
  const tl::Promise<void> next = depth == 0 ? tl::sleep_for(1h) : recurse(depth - 1);
  co_await tl::all(next, tl::sleep_for(1h));
}

tl::AsyncGenerator<int> numbers() {
  co_await tl::sleep_for(1h);
  co_yield 1;
}

tl::Promise<void> slow_price(tl::Loop& loop) {
  co_await tl::sleep_for(1ms);
  loop.advance(90ms);
}
tl::Promise<void> slow_order(tl::Loop& loop) {
  tl::label("17");
  const auto limited = tl::with_timeout([&loop] { return slow_price(loop); }, 1h);
  co_await limited;
}

}  // namespace shop

namespace {

class AwaitTrees : public testing::Test {
 protected:
  /// Without sites or ages.
  std::vector<std::string> shapes() {
    loop.run_for(1ms);
    std::vector<std::string> lines;
    for (const tl::AwaitChain& chain : loop.await_tree()) {
      lines.push_back(std::to_string(chain.count));
      for (const tl::AwaitStep& step : chain.steps)
        lines.back() += " > " + (step.name.starts_with("lambda") ? "lambda" : step.name);
    }
    std::ranges::sort(lines);
    return lines;
  }

  tl::Loop loop{simulated()};
  tl::Semaphore slots{1};
  std::optional<tl::Permit> taken = slots.try_acquire();
};

TEST_F(AwaitTrees, GiveFunctionLineLabelAndAgeByOwner) {
  EXPECT_EQ(to_string(loop.await_tree()), "nothing waits");
  shop::order(slots, "17");
  loop.advance(4s);
  tl::Scope scope;
  const std::string made = here(-1);
  for (int count = 0; count < 3; ++count) {
    scope.spawn([&] { return shop::price(slots); });
    loop.advance(70ms);
  }
  const auto line = [](int offset) { return std::to_string(shop::first_line + offset); };
  EXPECT_EQ(to_string(loop.await_tree()),
            "the loop:\n  shop::order \"17\" (await_tree_test.cpp:" + line(5) +
                ") > shop::price (:" + line(2) + ") > shop::rpc (:" + line(1) +
                ") > acquire from a Semaphore, 4.2 s\n" + "the Scope at " + made +
                ":\n  shop::price (await_tree_test.cpp:" + line(2) + ") > shop::rpc (:" + line(1) +
                ") > acquire from a Semaphore, 210 ms (3 times)");
}

TEST_F(AwaitTrees, GoThroughCombinatorsTimeoutsScopesAndGenerators) {
  auto numbers = shop::numbers();
  const auto [promise, resolver] = tl::with_resolvers();
  const auto body = [&](tl::Scope& scope) -> tl::Promise<void> {
    scope.spawn([&] { return shop::rpc(slots); });
    co_await numbers.next();
  };
  shop::wait_for(tl::with_timeout([&] { return tl::with_scope(body); }, 1h));
  shop::wait_for(tl::race(tl::sleep_for(1h), promise.then([] {})));
  EXPECT_THAT(
      shapes(),
      ElementsAre(
          "1 > shop::wait_for > race or select > a handler > a Resolver",
          "1 > shop::wait_for > race or select > sleep",
          "1 > shop::wait_for > with_timeout > with_scope > lambda > next of an "
          "AsyncGenerator > shop::numbers > sleep",
          "1 > shop::wait_for > with_timeout > with_scope > shop::rpc > acquire from a Semaphore"));
}

TEST_F(AwaitTrees, AJoinLeadsToTheWorkOfItsScope) {
  tl::Scope scope;
  scope.spawn([&] { return shop::rpc(slots); });
  shop::wait_for(scope.join());
  EXPECT_THAT(
      shapes(),
      ElementsAre("1 > shop::wait_for > join a Scope > shop::rpc > acquire from a Semaphore"));
}

TEST_F(AwaitTrees, CountEachWaiterOfSharedWork) {
  const auto shared = shop::rpc(slots);
  for (int count = 0; count < 1000; ++count) shop::wait_for(shared);
  EXPECT_THAT(shapes(),
              ElementsAre("1000 > shop::wait_for > shop::rpc > acquire from a Semaphore"));
}

TEST_F(AwaitTrees, NameACycle) {
  tl::Promise<void> second;
  const auto first = tl::spawn([&]() -> tl::Promise<void> {
    co_await tl::yield();
    co_await second;
  });
  second = shop::wait_for(first);
  EXPECT_THAT(shapes(), ElementsAre(testing::MatchesRegex("1 > .*wait_for.* > a cycle of awaits")));
}

TEST_F(AwaitTrees, NameACycleThroughAJoinOrBesideAnotherWait) {
  tl::Scope scope;
  tl::Promise<void> joiner;
  tl::Promise<void> outer;
  const auto await_later = [](const tl::Promise<void>& other) -> tl::Promise<void> {
    co_await tl::yield();
    co_await other;
  };
  scope.spawn([&] { return await_later(joiner); });
  joiner = shop::wait_for(scope.join());
  outer = shop::wait_for(tl::all(std::vector{await_later(outer), tl::sleep_for(1h)}));
  EXPECT_THAT(shapes(),
              AllOf(testing::Contains(testing::EndsWith("join a Scope > a cycle of awaits")),
                    testing::Contains(testing::EndsWith("all > a cycle of awaits"))));
}

TEST_F(AwaitTrees, DateAWaitThatWasSpawnedAsItIs) {
  tl::Scope scope;
  scope.spawn([] { return tl::sleep_for(1h); });
  loop.advance(2s);
  EXPECT_EQ(loop.await_tree().at(0).age, 2s);
}

TEST_F(AwaitTrees, StaySmallForDeepChainsAndForManyRoutesToOneWait) {
  shop::recurse(20'000);
  tl::Promise<void> shared = tl::sleep_for(1h);
  for (int level = 0; level < 30; ++level)
    shared = shop::wait_for(tl::all(std::vector{shared, shared}));
  loop.run_for(1ms);
  const auto tree = loop.await_tree();
  EXPECT_LT(tree.size(), 100);
  for (const tl::AwaitChain& chain : tree) {
    EXPECT_LE(chain.steps.size(), 64);
    EXPECT_EQ(chain.steps.back().name, "sleep");
  }
}

TEST_F(AwaitTrees, ALabelBelongsToTheInnermostCoroutineAndLastsAcrossAwaits) {
  tl::spawn([&]() -> tl::Promise<void> {
    co_await tl::yield();
    const auto inner = shop::order(slots, "inner\nline");
    tl::label("outer");
    co_await tl::yield();
    co_await inner;
  });
  loop.post([] { tl::label("no coroutine's"); });
  loop.run_for(1ms);
  EXPECT_THAT(to_string(loop.await_tree().at(0)),
              testing::MatchesRegex(R"(lambda.* "outer" .* > shop::order "inner line" [^"]*)"));
}

TEST_F(AwaitTrees, AReportHasTheChainOfTheCoroutineThatStalled) {
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}});
  loop.run_until(shop::slow_order(loop));
  EXPECT_THAT(to_string(monitor.snapshot().reports.at(0)),
              testing::MatchesRegex(
                  R"(.*, in shop::slow_order "17" \(.*\) > shop::slow_price \(:[0-9]+\))"));
}

TEST_F(AwaitTrees, SnapshotsHaveTheOldestAndTheCount) {
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}});
  for (int id = 0; id < 30; ++id) shop::order(slots, std::to_string(id) + '"'), loop.advance(1s);
  const tl::Snapshot snapshot = monitor.snapshot();
  ASSERT_EQ(snapshot.oldest_chains.size(), 20);
  EXPECT_EQ(snapshot.oldest_chains.back().steps.front().label, "19\"");
  EXPECT_THAT(to_prometheus(snapshot), AllOf(HasSubstr("\ntickloop_await_chains 30\n"),
                                             HasSubstr("\ntickloop_await_oldest_seconds 30\n")));
  const auto json = nlohmann::json::parse(to_json(snapshot));
  EXPECT_EQ(json["oldest_chains"][0]["steps"], to_string(snapshot.oldest_chains[0].steps));
}

TEST(AwaitTreesInRealTime, AnotherThreadGetsThemFromASleepingLoopWithTheirAges) {
  tl::Loop loop;
  const tl::Monitor monitor(loop, {.threshold = 1h});
  const auto done = tl::with_resolvers();
  std::this_thread::sleep_for(300ms);
  const tl::TimePoint start = loop.now();
  shop::wait_for(done.promise);
  const std::jthread other([&, sender = loop.sender()] {
    std::this_thread::sleep_for(50ms);
    tl::Snapshot snapshot;
    while (snapshot.chain_count == 0) snapshot = monitor.snapshot();
    EXPECT_GE(snapshot.oldest_chains.at(0).age, 50ms);
    EXPECT_LE(snapshot.oldest_chains.at(0).age, std::chrono::steady_clock::now() - start);
    sender.post([&] { done.resolver.resolve(); });
  });
  loop.run_until(done.promise);
}

TEST(AwaitTreesInRealTime, TheWatchdogHasTheChainWhileTheStallLasts) {
  tl::Loop loop;
  std::atomic<bool> reported = false;
  std::string chain;
  const tl::Monitor monitor(loop, {.on_report = [&](const tl::Report& report) {
                              if (reported || report.chain.empty()) return;
                              chain = to_string(report.chain);
                              reported = true;
                            }});
  loop.run_until(shop::wait_for(tl::spawn([&]() -> tl::Promise<void> {
    co_await tl::yield();
    tl::label("stuck");
    while (!reported) std::this_thread::sleep_for(10ms);
  })));
  EXPECT_THAT(chain, testing::MatchesRegex(R"(shop::wait_for .* > lambda.* "stuck" .*)"));
}

}  // namespace
