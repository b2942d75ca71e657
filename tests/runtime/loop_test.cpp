#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(LoopTest);

TEST_P(LoopTest, ACheckpointFollowsTheMainScript) {
  loop.post(trace("task"));
  loop.queue_microtask(trace("microtask"));
  loop.next_tick(trace("tick"));
  trace.add("script");
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_EQ(trace.take(), "script tick microtask task");
}

TEST_P(LoopTest, ATickFromAMicrotaskWaitsForAllMicrotasks) {
  loop.queue_microtask([&] {
    loop.next_tick(trace("tick"));
    loop.queue_microtask(trace("second"));
  });
  loop.run();
  EXPECT_EQ(trace.take(), "second tick");
}

TEST_P(LoopTest, EachPostedTaskHasItsCheckpoint) {
  loop.post([&] { loop.queue_microtask(trace("microtask")); });
  loop.post(trace("next"));
  loop.run();
  EXPECT_EQ(trace.take(), "microtask next");
}

TEST_P(LoopTest, CallablesMayBeMoveOnlyLargeOrPlainFunctions) {
  static int calls = 0;
  calls = 0;
  void (&function)() = *+[] { ++calls; };
  loop.post([value = std::make_unique<int>(10)] { calls += *value; });
  loop.post([large = std::array<int, 100>{100}] { calls += large[0]; });
  loop.post(function);
  loop.set_timeout(function);
  loop.queue_microtask(function);
  loop.sender().post(function);
  loop.run();
  EXPECT_EQ(calls, 114);
}

TEST_P(LoopTest, AClearedImmediateDoesNotRun) {
  tl::CallbackId second;
  loop.set_immediate([&] { EXPECT_TRUE(loop.clear_immediate(second)); });
  second = loop.set_immediate(trace("second"));
  loop.set_immediate(trace("third"));
  loop.run();
  EXPECT_EQ(trace.take(), "third");
}

TEST_P(LoopTest, StopEndsTheRunAfterTheCheckpoint) {
  loop.post([&] {
    loop.stop();
    loop.queue_microtask(trace("microtask"));
  });
  loop.post(trace("later"));
  const tl::RunResult result = loop.run();
  EXPECT_EQ(result.reason, tl::StopReason::stopped);
  EXPECT_TRUE(result.work_remains);
  EXPECT_EQ(trace.take(), "microtask");
  loop.run();
  EXPECT_EQ(trace.take(), "later");
}

TEST_P(LoopTest, AnExceptionLeavesRunAndTheOrderSurvives) {
  loop.post([&] {
    loop.queue_microtask([&] {
      loop.next_tick(trace("tick"));
      throw std::runtime_error("from a microtask");
    });
    loop.queue_microtask(trace("microtask"));
    throw std::runtime_error("from a task");
  });
  loop.post(trace("task"));
  EXPECT_EQ(error_of([&] { loop.run(); }), "from a task");
  EXPECT_EQ(error_of([&] { loop.run(); }), "from a microtask");
  loop.run();
  EXPECT_EQ(trace.take(), "microtask tick task");
}

TEST_P(LoopTest, AnIntervalSurvivesItsExceptionExceptInNode10) {
  int runs = 0;
  const tl::TimerId id =
      loop.set_interval([&] { throw std::runtime_error(std::to_string(++runs)); }, 1ms);
  EXPECT_EQ(error_of([&] { loop.run(); }), "1");
  EXPECT_EQ(error_of([&] { loop.run(); }),
            GetParam() == tl::Profile::node10 ? "nothing was thrown" : "2");
  loop.clear_interval(id);
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST_P(LoopTest, HooksTakeExceptionsAndRejections) {
  loop.on_error([&](const std::exception_ptr& error) { trace.add("error:" + message_of(error)); });
  loop.on_unhandled_rejection(
      [&](const std::exception_ptr& error) { trace.add("unhandled:" + message_of(error)); });
  loop.next_tick([] { throw std::runtime_error("a"); });
  tl::Promise<int>::reject(std::runtime_error("b"));
  loop.set_timeout([] { throw std::runtime_error("c"); }, 5ms);
  loop.run();
  EXPECT_EQ(trace.take(), "error:a unhandled:b error:c");
}

TEST_P(LoopTest, UnhandledRejectionsLeaveRunOneByOne) {
  tl::Promise<int>::reject(std::runtime_error("first"));
  tl::Promise<int>::reject(std::runtime_error("handled")).catch_error([] {});
  tl::Promise<int>::reject(std::runtime_error("second"));
  EXPECT_EQ(error_of([&] { loop.run(); }), "first");
  EXPECT_EQ(error_of([&] { loop.run(); }), "second");
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST_P(LoopTest, RunUntilDoesNotLeaveARejectionUnreported) {
  tl::Promise<int>::reject(std::runtime_error("lost?"));
  EXPECT_EQ(error_of([&] { loop.run_until(tl::Promise<int>::resolve(1)); }), "lost?");
}

TEST_P(LoopTest, RunUntilGivesTheValueAndLeavesTheRest) {
  loop.set_timeout(trace("late"), 20ms);
  EXPECT_EQ(loop.run_until(tl::sleep_for(10ms).then([] { return 7; })), 7);
  EXPECT_EQ(trace.take(), "");
}

TEST_P(LoopTest, RunUntilNamesTheWaitersOfAnEmptyLoop) {
  const tl::Deferred<int> forgotten = tl::with_resolvers<int>();
  const auto waits = [&]() -> tl::Promise<int> { co_return co_await forgotten.promise; };
  const std::string place = here(-1);
  EXPECT_THAT(error_of([&] { loop.run_until(tl::spawn(waits)); }),
              HasSubstr("co_await at " + place));
}

TEST_P(LoopTest, MisuseGetsAPlainMessage) {
  EXPECT_THAT(error_of([] { const tl::Loop second; }), HasSubstr("already has a Loop"));
  loop.post([&] { loop.run(); });
  EXPECT_THAT(error_of([&] { loop.run(); }), HasSubstr("already running"));
  const auto promise = tl::Promise<int>::resolve(1);
  std::jthread([&] {
    EXPECT_THAT(error_of([&] { loop.post([] {}); }), HasSubstr("other than its own"));
    EXPECT_THAT(error_of([&] { loop.set_timeout([] {}); }), HasSubstr("other than its own"));
    EXPECT_THAT(error_of([&] { promise.then([] {}); }), HasSubstr("other than its loop's"));
    EXPECT_THAT(error_of([] { tl::Promise<int>::resolve(1); }), HasSubstr("has no Loop"));
  }).join();
  EXPECT_THAT(error_of([] { tl::Promise<int>().then([] {}); }), HasSubstr("empty or moved from"));
}

TEST_P(LoopTest, EndlessTurnsAtOneInstantNameTheirSite) {
  loop.set_timeout([] {}, 1ms);
  std::function<void()> again = [&] { loop.post([&] { again(); }); };
  const std::string place = here(-1);
  again();
  EXPECT_THAT(error_of([&] { loop.run(); }), AllOf(HasSubstr("a million turns"), HasSubstr(place)));
}

TEST(Loop, NodeRunsAnImmediateSetInPollBeforeATimerSetThere) {
  tl::Loop loop(simulated(tl::Profile::node));
  Trace trace;
  loop.post([&] {
    loop.set_timeout(trace("timer"));
    loop.set_immediate(trace("immediate"));
    loop.advance(5ms);
  });
  loop.run();
  EXPECT_EQ(trace.take(), "immediate timer");
}

TEST(Loop, DestroysWhatStillWaits) {
  std::array<bool, 6> alive{};
  {
    tl::Loop loop;
    loop.post([flag = alive_flag(alive[0])] {});
    loop.queue_microtask([flag = alive_flag(alive[1])] {});
    loop.set_interval([flag = alive_flag(alive[2])] {}, 1h);
    loop.weak_sender().post([flag = alive_flag(alive[3]), cycle = loop.sender()] {});
    tl::spawn([flag = alive_flag(alive[4])]() -> tl::Promise<void> { co_await tl::sleep_for(1h); });
    const tl::Deferred<int> cycle = tl::with_resolvers<int>();
    cycle.promise.then([flag = alive_flag(alive[5]), resolver = cycle.resolver] {});
    EXPECT_THAT(alive, testing::Each(true));
  }
  EXPECT_THAT(alive, testing::Each(false));
}

TEST(Loop, APromiseMayOutliveItsLoop) {
  tl::Deferred<std::string> kept;
  {
    const tl::Loop loop;
    kept = tl::with_resolvers<std::string>();
  }
  kept.resolver.resolve("late");
  EXPECT_TRUE(kept.promise.fulfilled());
}

TEST_P(LoopTest, AStopDoesNotLeaveARejectionUnreported) {
  loop.post([&] {
    tl::Promise<int>::reject(std::runtime_error("lost?"));
    loop.stop();
  });
  EXPECT_EQ(error_of([&] { loop.run(); }), "lost?");
}

TEST(Loop, ACoroutineEndsBeforeItsCaptures) {
  for (const bool resumption_queued : {false, true}) {
    bool captured = false;
    bool outlived = false;
    tl::Deferred<void> second;
    {
      tl::Loop loop;
      second = tl::with_resolvers();
      tl::spawn([&, flag = alive_flag(captured)]() -> tl::Promise<void> {
        const std::shared_ptr<void> local(
            nullptr, [alive = &captured, seen = &outlived](void*) { *seen = *alive; });
        co_await tl::yield();
        co_await second.promise;
      });
      loop.run();
      if (resumption_queued) second.resolver.resolve();
    }
    EXPECT_TRUE(outlived);
    EXPECT_FALSE(captured);
  }
}

}  // namespace
