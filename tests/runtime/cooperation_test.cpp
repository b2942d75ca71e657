// Generators, the options of a scope, calls to other loops, and coroutines of a user's own type.
#include <future>

#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(Generators);
FOR_EACH_PROFILE(ScopesWithOptions);
FOR_EACH_PROFILE(ForeignCoroutines);

tl::AsyncGenerator<int> count_slowly(bool& alive) {
  const auto flag = alive_flag(alive);
  for (int number = 0;; ++number) {
    co_await tl::sleep_for(10ms);
    co_yield number;
  }
}

TEST_P(Generators, DestroyingOneRunsItsDestructorsWhereverItWaits) {
  for (const tl::Duration time : {5ms, 15ms}) {
    bool alive = false;
    tl::AsyncGenerator<int> numbers = count_slowly(alive);
    EXPECT_FALSE(alive);
    const auto next = numbers.next();
    next.catch_error([] {});
    loop.run_for(time);
    EXPECT_TRUE(alive);
    numbers = {};
    EXPECT_FALSE(alive);
    EXPECT_EQ(next.rejected(), time == 5ms);
    EXPECT_FALSE(loop.run_once().work_remains);
  }
}

TEST_P(Generators, ANextThatTimesOutLosesNoValue) {
  bool alive = false;
  const tl::AsyncGenerator<int> numbers = count_slowly(alive);
  const auto next = [&](const std::stop_token& stop) { return numbers.next(stop); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(next, 3ms)).code(), std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(numbers.next(), 3ms)).code(), std::errc::timed_out);
  loop.run();
  EXPECT_EQ(loop.run_until(numbers.next()), 0);
  EXPECT_EQ(loop.run_until(numbers.next()), 1);
}

TEST_P(Generators, OneMayDestroyItselfOrWaitForWhatNeverComes) {
  bool alive = false;
  tl::AsyncGenerator<std::unique_ptr<int>> generator;
  const auto body = [&](bool destroys) -> tl::AsyncGenerator<std::unique_ptr<int>> {
    const auto flag = alive_flag(alive);
    co_yield std::make_unique<int>(1);
    if (destroys) generator = {};
    const tl::Promise<void> abandoned = tl::with_resolvers().promise;
    if (!destroys) co_await abandoned;
    co_yield nullptr;
  };
  for (const bool destroys : {true, false}) {
    generator = body(destroys);
    EXPECT_EQ(*loop.run_until(generator.next()).value(), 1);
    EXPECT_EQ(failure_of(loop, generator.next()).code(), std::errc::operation_canceled);
    EXPECT_FALSE(alive);
  }
}

TEST_P(Generators, AnErrorThatLosesARaceComesAgain) {
  const auto body = []() -> tl::AsyncGenerator<int> {
    throw std::runtime_error("planted");
    co_return;
  };
  const tl::AsyncGenerator<int> generator = body();
  loop.run_until(tl::race(tl::Promise<std::optional<int>>::resolve(1), generator.next()));
  EXPECT_EQ(error_of([&] { loop.run_until(generator.next()); }), "planted");
  EXPECT_EQ(loop.run_until(generator.next()), std::nullopt);
}

TEST(Generator, AChainOfTwentyThousandNeedsNoDeepStack) {
  tl::Loop loop(simulated());
  const auto relay = [](tl::AsyncGenerator<int> source) -> tl::AsyncGenerator<int> {
    while (const std::optional<int> item = co_await source.next()) co_yield *item;
  };
  bool alive = false;
  tl::AsyncGenerator<int> chain = count_slowly(alive);
  for (int depth = 0; depth < 20'000; ++depth) chain = relay(std::move(chain));
  EXPECT_EQ(loop.run_until(chain.next()), 0);
  chain = {};
  EXPECT_FALSE(alive);
}

TEST(Generator, MayOutliveItsLoop) {
  for (const tl::Duration time : {5ms, 15ms}) {
    bool alive = false;
    {
      tl::AsyncGenerator<int> numbers;
      tl::Loop loop(simulated());
      numbers = count_slowly(alive);
      numbers.next().then([] {});
      loop.run_for(time);
    }
    EXPECT_FALSE(alive);
  }
}

TEST_P(ScopesWithOptions, ALimitStartsWorkInOrderAsPlacesComeFree) {
  tl::Scope scope({.limit = 2});
  std::vector<tl::Promise<int>> results;
  results.reserve(5);
  for (int number = 0; number < 5; ++number) {
    results.push_back(scope.spawn([&, number]() -> tl::Promise<int> {
      trace.timed(loop, std::to_string(number) + "@")();
      co_await tl::sleep_for(10ms + 5ms * number);
      co_return number;
    }));
  }
  loop.run_until(scope.join());
  EXPECT_EQ(trace.take(), "0@0 1@0 2@10 3@15 4@30");
  EXPECT_THAT(loop.run_until(tl::all(results)), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THROW(tl::Scope({.limit = 0}), std::invalid_argument);
}

TEST_P(ScopesWithOptions, TheFirstFailureCancelsTheRestAndComesOutOfJoin) {
  tl::Scope scope({.limit = 3, .fail_fast = true});
  for (int number = 0; number < 100; ++number) {
    scope.spawn([&, number](std::stop_token stop) -> tl::Promise<void> {
      trace.add(std::to_string(number));
      co_await tl::settled(tl::sleep_for(number == 0 || number == 3 ? 1ms : 1h, stop));
      if (number != 0) throw std::runtime_error("planted " + std::to_string(number));
    });
  }
  EXPECT_EQ(error_of([&] { loop.run_until(scope.join()); }), "planted 3");
  scope.spawn(trace("late"));
  loop.run();
  EXPECT_EQ(trace.take(), "0 1 2 3");
}

TEST_P(ScopesWithOptions, AFailureThatNobodyJoinedIsUnhandled) {
  {
    tl::Scope scope({.fail_fast = true});
    scope.spawn(
        [] { return tl::sleep_for(5ms).then([] { throw std::runtime_error("planted"); }); });
    EXPECT_EQ(failure_of(loop, tl::with_timeout(scope.join(), 1ms)).code(), std::errc::timed_out);
    loop.run();
  }
  EXPECT_EQ(error_of([&] { loop.run(); }), "planted");
}

TEST_P(ScopesWithOptions, QueuedWorkGoesWithTheScope) {
  bool alive = false;
  {
    tl::Scope scope({.limit = 1});
    scope.spawn([] { return tl::sleep_for(1h); });
    scope.spawn([&, flag = alive_flag(alive)] { trace.add("started"); });
  }
  loop.run();
  EXPECT_FALSE(alive);
  EXPECT_EQ(trace.take(), "");
}

TEST_P(ScopesWithOptions, AStopEndsAJoinOrATaskThatHasNotBegun) {
  tl::Scope scope;
  std::stop_source stop;
  const auto work = scope.spawn([] { return tl::sleep_for(1s); });
  const auto begun =
      tl::post_task([&] { return stop.request_stop(), tl::sleep_for(1ms); }, stop.get_token());
  const auto queued = tl::post_task(trace("ran"), tl::Priority::background, stop.get_token());
  const auto outcomes = loop.run_until(
      tl::all_settled(std::vector{scope.join(stop.get_token()), begun, queued, work}));
  for (const auto& outcome : outcomes) trace.add(outcome.fulfilled() ? "done" : "cancelled");
  EXPECT_EQ(trace.take(), "cancelled done cancelled done");
}

TEST(Settled, GivesAValueOrAReasonAndNeverThrows) {
  tl::Loop loop;
  EXPECT_EQ(loop.run_until(tl::settled(tl::Promise<int>::resolve(1))).value, 1);
  const auto failed =
      loop.run_until(tl::settled(tl::Promise<void>::reject(std::runtime_error("planted"))));
  EXPECT_EQ(message_of(failed.reason), "planted");
  loop.run();
}

/// A loop on another thread, until this is destroyed.
class OtherLoop {
 public:
  ~OtherLoop() {
    sender.post([this] { loop->stop(); });
  }

  tl::Loop* loop = nullptr;
  std::promise<tl::Sender> started;
  std::jthread thread{[this] {
    tl::Loop own;
    loop = &own;
    started.set_value(own.sender());
    own.run();
  }};
  tl::Sender sender = started.get_future().get();
};

TEST(Call, GivesTheValueOrTheErrorOfAnotherLoop) {
  tl::Loop loop;
  // It outlives the other thread, since ThreadSanitizer cannot see how libstdc++ counts an
  // exception's owners.
  tl::Promise<void> failed;
  const OtherLoop other;
  EXPECT_EQ(loop.run_until(other.sender.call([] { return std::this_thread::get_id(); })),
            other.thread.get_id());
  const auto slow = [owned = std::make_shared<int>(7)]() -> tl::Promise<std::unique_ptr<int>> {
    co_await tl::sleep_for(1ms);
    co_return std::make_unique<int>(*owned);
  };
  EXPECT_EQ(*loop.run_until(other.sender.call(slow)), 7);
  failed = other.sender.call([] { throw std::runtime_error("planted"); });
  EXPECT_EQ(error_of([&] { loop.run_until(failed); }), "planted");
}

TEST(Call, RejectsIfTheOtherLoopEndsFirst) {
  tl::Loop loop;
  std::optional<OtherLoop> other(std::in_place);
  const tl::Sender sender = other->sender;
  const auto begun = sender.call([] { return tl::sleep_for(1h); });
  const std::string place = here(-1);
  other.reset();
  EXPECT_THAT(error_of([&] { loop.run_until(begun); }),
              HasSubstr("before it answered the call at " + place));
  EXPECT_THROW(loop.run_until(sender.call([] {})), std::future_error);
}

TEST(Call, AStopRevokesItOrWaitsForItsEnd) {
  tl::Loop loop;
  const OtherLoop other;
  std::stop_source stop;
  std::latch begun(1);
  std::atomic<int> ended = 0;
  const auto running = other.sender.call(
      [&](const std::stop_token& token) {
        begun.count_down();
        while (!token.stop_requested()) std::this_thread::yield();
        return ++ended;
      },
      stop.get_token());
  std::stop_source revoke;
  const auto queued = other.sender.call([&] { ended += 100; }, revoke.get_token());
  begun.wait();
  revoke.request_stop();
  EXPECT_EQ(failure_of(loop, queued).code(), std::errc::operation_canceled);
  stop.request_stop();
  EXPECT_EQ(loop.run_until(running), 1);
  EXPECT_EQ(loop.run_until(other.sender.call([&] { return ended.load(); })), 1);
}

TEST(Call, ATimeoutCancelsTheWorkOnTheOtherLoop) {
  tl::Loop loop;
  // It outlives the other thread, for ThreadSanitizer's sake.
  tl::Promise<void> call;
  const OtherLoop other;
  std::atomic<bool> ended = false;
  std::latch begun(1);
  const auto asleep = [&]() -> tl::Promise<void> {
    const auto local = on_destruction([&] { ended = true; });
    co_await tl::sleep_for(1h);
  };
  const auto ask = [&] {
    call = other.sender.call(asleep);
    other.sender.post([&] { begun.count_down(); });
    begun.wait();
    return call;
  };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(ask, 1ms)).code(), std::errc::timed_out);
  EXPECT_TRUE(ended);
}

TEST(Call, AScopeThatIsDestroyedWaitsWhileItsCallRuns) {
  const tl::Loop loop;
  const OtherLoop other;
  std::latch begun(1);
  bool ended = false;
  {
    tl::Scope scope;
    scope.spawn([&] {
      return other.sender.call([&] { begun.count_down(), busy_for(20ms), ended = true; });
    });
    begun.wait();
  }
  EXPECT_TRUE(ended);
}

/// A coroutine type that owns its frame, as most libraries' do.
struct OwnTask {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    // NOLINTBEGIN(readability-convert-member-functions-to-static)
    OwnTask get_return_object() {
      return {{std::coroutine_handle<promise_type>::from_promise(*this).address(),
               [](void* frame) { std::coroutine_handle<>::from_address(frame).destroy(); }}};
    }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { ADD_FAILURE(); }
    // NOLINTEND(readability-convert-member-functions-to-static)
  };

  std::shared_ptr<void> frame;
};

OwnTask await_into(Trace& trace, tl::Promise<int> promise) {
  try {
    co_await tl::ready();
    const int value = co_await promise;
    trace.add(std::to_string(value));
  } catch (const std::future_error&) {
    trace.add("broken");
  }
}

TEST_P(ForeignCoroutines, AwaitAPromiseAndStayTheirOwners) {
  const auto later = tl::sleep_for(10ms).then([] { return 7; });
  const OwnTask resumed = await_into(trace, later);
  OwnTask destroyed = await_into(trace, later);
  await_into(trace, later);
  tl::Deferred<int> dropped = tl::with_resolvers<int>();
  const OwnTask abandoned = await_into(trace, dropped.promise);
  loop.run_for(5ms);
  destroyed = {};
  dropped.resolver = {};
  loop.run();
  EXPECT_EQ(trace.take(), "broken 7");
}

TEST(ForeignCoroutine, IsNeitherResumedNorDestroyedWithTheLoop) {
  Trace trace;
  OwnTask task;
  {
    tl::Loop loop(simulated());
    task = await_into(trace, tl::sleep_for(1h).then([] { return 7; }));
    loop.run_for(1ms);
  }
  EXPECT_EQ(trace.take(), "");
}

}  // namespace
