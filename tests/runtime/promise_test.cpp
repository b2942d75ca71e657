#include "support/fixtures.hpp"

namespace {

using IntPromise = tl::Promise<int>;

class PromiseTest : public testing::Test {
 protected:
  /// The turn of a `then` chain on which the handler of `promise` runs.
  template <class P>
  int tick_of(const P& promise) {
    int ticks = 0;
    int seen = -1;
    promise.then([&] { seen = ticks; }, [&] { seen = ticks; });
    std::function<void()> count = [&] {
      if (++ticks < 10) loop.queue_microtask(count);
    };
    loop.queue_microtask(count);
    loop.run();
    return seen + 1;
  }

  Trace trace;
  tl::Loop loop{simulated()};
  IntPromise one = IntPromise::resolve(1);
};

IntPromise returns_value() { co_return 1; }
IntPromise returns_promise(IntPromise promise) { co_return promise; }
IntPromise awaits(IntPromise promise) { co_return co_await promise; }

TEST_F(PromiseTest, KeepsEveryHopOfEcmaScript) {
  EXPECT_EQ(tick_of(one), 1);
  EXPECT_EQ(tick_of(returns_value()), 1);
  EXPECT_EQ(tick_of(awaits(one)), 2);
  EXPECT_EQ(tick_of(one.then([] { return 1; })), 2);
  EXPECT_EQ(tick_of(one.catch_error([] { return 1; })), 2);
  EXPECT_EQ(tick_of(tl::all(one)), 2);
  EXPECT_EQ(tick_of(tl::race(one)), 2);
  EXPECT_EQ(tick_of(one.finally([] { throw std::runtime_error("x"); })), 2);
  EXPECT_EQ(tick_of(IntPromise([&](const auto& resolver) { resolver.resolve(one); })), 3);
  EXPECT_EQ(tick_of(returns_promise(one)), 3);
  EXPECT_EQ(tick_of(one.then([&] { return one; })), 4);
  EXPECT_EQ(tick_of(one.finally([] { return 1; })), 4);
  EXPECT_EQ(tick_of(one.finally([&] { return one; })), 4);
}

TEST_F(PromiseTest, TheFirstResolutionWinsEvenIfItIsPending) {
  const auto inner = tl::with_resolvers<int>();
  const auto outer = tl::with_resolvers<int>();
  outer.resolver.resolve(inner.promise);
  outer.resolver.resolve(2);
  outer.resolver.reject(std::runtime_error("late"));
  inner.resolver.resolve(3);
  EXPECT_EQ(loop.run_until(outer.promise), 3);
}

TEST_F(PromiseTest, WhatAnExecutorHandlerOrCoroutineThrowsIsTheReason) {
  const auto thrower = []() -> int { throw std::runtime_error("boom"); };
  EXPECT_EQ(error_of([&] { loop.run_until(IntPromise([&](const auto&) { thrower(); })); }), "boom");
  EXPECT_EQ(error_of([&] { loop.run_until(one.then(thrower).then([] {})); }), "boom");
  EXPECT_EQ(error_of([&] { loop.run_until(awaits(tl::spawn(thrower))); }), "boom");
}

TEST_F(PromiseTest, ResolvingAPromiseWithItselfRejects) {
  const auto self = tl::with_resolvers<int>();
  self.resolver.resolve(self.promise);
  EXPECT_THAT(error_of([&] { loop.run_until(self.promise); }), HasSubstr("with itself"));
}

TEST_F(PromiseTest, OnlyTheHolderOfTheLastHandleGetsAMove) {
  const std::string text(100, 'x');
  std::string original = text;
  const char* buffer = original.data();
  const auto is_original = [&](const std::string& value) {
    EXPECT_EQ(value, text);
    trace.add(value.data() == buffer ? "moved" : "copied");
  };
  {
    const auto promise = tl::Promise<std::string>::resolve(std::move(original));
    promise.then(is_original);
    promise.then(is_original);
  }
  loop.run();
  EXPECT_EQ(trace.take(), "copied moved");
}

TEST_F(PromiseTest, ASecondTakerOfAMoveOnlyValueGetsAnError) {
  std::vector<std::unique_ptr<int>> values;
  values.push_back(std::make_unique<int>(5));
  const auto promise = tl::Promise<decltype(values)>::resolve(std::move(values));
  EXPECT_EQ(*loop.run_until(promise).at(0), 5);
  EXPECT_THROW(loop.run_until(promise), std::logic_error);
}

TEST_F(PromiseTest, ACoroutineLambdaKeepsItsCapturesAndArguments) {
  const auto coroutine = [&](const std::string& word) {
    return [&, word = word + std::string(40, ' ')]() -> tl::Promise<void> {
      co_await tl::sleep_for(1ms);
      trace.add(word.substr(0, 1));
    };
  };
  tl::spawn(coroutine("a"));
  loop.queue_microtask(coroutine("b"));
  one.then(coroutine("c"));
  one.finally(coroutine("d"));
  loop.post(coroutine("e"));
  loop.sender().post(coroutine("f"));
  loop.set_timeout(coroutine("g"), 5ms);
  tl::Promise<std::string>::resolve(std::string(40, 'h'))
      .then([&](const std::string& argument) -> tl::Promise<void> {
        co_await tl::sleep_for(1s);
        trace.add(argument.substr(39));
      });
  loop.run();
  EXPECT_EQ(trace.take(), "a b c d e f g h");
}

TEST_F(PromiseTest, ARejectionOfAPostedCoroutineIsUnhandled) {
  loop.post([]() -> tl::Promise<void> {
    co_await tl::sleep_for(1ms);
    throw std::runtime_error("boom");
  });
  EXPECT_EQ(error_of([&] { loop.run(); }), "boom");
}

TEST_F(PromiseTest, ACoroutineEndsWithTheLastResolverOfWhatItAwaits) {
  bool alive = false;
  auto deferred = tl::with_resolvers<int>();
  const auto waits = [&]() -> tl::Promise<void> {
    const auto flag = alive_flag(alive);
    co_await deferred.promise;
  };
  waits();
  EXPECT_TRUE(alive);
  deferred.resolver = {};
  EXPECT_FALSE(alive);
  waits();
  EXPECT_FALSE(alive);
}

TEST_F(PromiseTest, AllKeepsTheOrderOfItsInputs) {
  const std::vector inputs{tl::sleep_for(2ms).then([] { return 2; }), one};
  EXPECT_THAT(loop.run_until(tl::all(inputs)), ElementsAre(2, 1));
  auto [number, nothing, pointer] = loop.run_until(
      tl::all(one, tl::sleep_for(1ms), tl::spawn([] { return std::make_unique<int>(4); })));
  EXPECT_EQ(number + *pointer, 5);
  EXPECT_EQ(
      error_of([&] { loop.run_until(tl::all(one, IntPromise::reject(std::runtime_error("no")))); }),
      "no");
}

TEST_F(PromiseTest, AllSettledAndAnyCollectReasons) {
  const auto bad = IntPromise::reject(std::runtime_error("no"));
  const auto [good, failed] = loop.run_until(tl::all_settled(one, bad));
  EXPECT_EQ(good.value, 1);
  EXPECT_EQ(message_of(failed.reason), "no");
  EXPECT_EQ(loop.run_until(tl::any(bad, one)), 1);
  const auto count_errors = [](const std::exception_ptr& reason) {
    try {
      std::rethrow_exception(reason);
    } catch (const tl::AggregateError& error) {
      return static_cast<int>(error.errors.size());
    }
  };
  EXPECT_EQ(loop.run_until(tl::any(bad, bad).catch_error(count_errors)), 2);
}

TEST_F(PromiseTest, CombinatorsOfNothing) {
  const std::vector<IntPromise> none;
  EXPECT_TRUE(tl::all(none).fulfilled());
  EXPECT_TRUE(tl::all_settled(none).fulfilled());
  EXPECT_THROW(loop.run_until(tl::any(none)), tl::AggregateError);
  EXPECT_FALSE(tl::race(none).settled());
}

constexpr int million = 1'000'000;

TEST_F(PromiseTest, AMillionLinksSettleOrGoInConstantStack) {
  const auto chain = [](IntPromise link) {
    for (int index = 0; index < million; ++index)
      link = link.then([](int value) { return value + 1; });
    return link;
  };
  EXPECT_EQ(loop.run_until(chain(one)), million + 1);
  EXPECT_EQ(error_of([&] { loop.run_until(chain(IntPromise::reject(std::runtime_error("no")))); }),
            "no");
  bool alive = false;
  {
    const auto unsettled = tl::with_resolvers<int>();
    chain(unsettled.promise).then([flag = alive_flag(alive)] {});
  }
  EXPECT_FALSE(alive);
}

TEST_F(PromiseTest, AMillionAwaitsTakeConstantStack) {
  const auto sum = [&]() -> IntPromise {
    int total = 0;
    for (int index = 0; index < million; ++index) total += co_await one;
    co_return total;
  };
  EXPECT_EQ(loop.run_until(sum()), million);

  auto unsettled = tl::with_resolvers<int>();
  IntPromise link = unsettled.promise;
  for (int index = 0; index < million / 4; ++index) link = awaits(link);
  unsettled.resolver = {};
  EXPECT_THAT(loop.waiters(), IsEmpty());
}

TEST_F(PromiseTest, ValuesThatHoldPromisesGoInConstantStack) {
  struct Node {
    tl::Promise<Node> next;
    std::shared_ptr<void> flag;
  };
  bool alive = false;
  Node list{{}, alive_flag(alive)};
  for (int index = 0; index < million; ++index)
    list = {tl::Promise<Node>::resolve(std::move(list)), nullptr};
  list = {};
  EXPECT_FALSE(alive);
}

TEST_F(PromiseTest, RacesAgainstAPromiseThatNeverSettlesLeaveNothing) {
  const auto never = tl::with_resolvers<int>();
  std::int64_t growth = 0;
  loop.run_until(tl::spawn([&]() -> tl::Promise<void> {
    const std::int64_t before = counters::live_bytes();
    for (int index = 0; index < million; ++index) co_await tl::race(never.promise, one);
    growth = counters::live_bytes() - before;
  }));
  EXPECT_LT(growth, 500'000);
}

}  // namespace
