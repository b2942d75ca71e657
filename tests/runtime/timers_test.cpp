#include <cmath>
#include <limits>

#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(TimersTest);

TEST_P(TimersTest, RunByDeadlineThenByStart) {
  loop.after(30ms, trace.timed(loop, "c"));
  loop.after(10ms, trace.timed(loop, "a"));
  loop.at(loop.now() + 10ms, trace.timed(loop, "b"));
  loop.set_timeout(trace.timed(loop, "d"), 20ms);
  loop.run();
  EXPECT_EQ(trace.take(), "a10 b10 d20 c30");
}

TEST_P(TimersTest, DeadlinesInThePastKeepTheirOrder) {
  loop.after(1s, [&] {
    loop.at(loop.now() - 1ms, trace("second"));
    loop.at(tl::TimePoint::min(), trace("first"));
  });
  loop.run();
  EXPECT_EQ(trace.take(), "first second");
}

TEST_P(TimersTest, NativeDelaysSaturate) {
  using Seconds = std::chrono::duration<double>;
  loop.advance(1ms);
  loop.after(std::chrono::hours::max(), trace("hours"));
  loop.after(tl::Duration::max(), trace("max"));
  loop.after(Seconds(std::numeric_limits<double>::infinity()), trace("infinity"));
  loop.after(30 * 24h, trace.timed(loop, "month"));
  loop.after(-5s, trace.timed(loop, "negative"));
  loop.after(Seconds(std::nan("")), trace.timed(loop, "nan"));
  loop.run();
  EXPECT_EQ(trace.take(), "negative1 nan1 month2592000001 hours max infinity");
  EXPECT_EQ(loop.now(), tl::TimePoint::max());
}

TEST_P(TimersTest, JavaScriptDelaysOverflowAsInTheEngine) {
  loop.set_timeout(trace.timed(loop, "month"), 30 * 24h);
  loop.set_timeout(trace.timed(loop, "negative"), -5s);
  loop.set_timeout(trace.timed(loop, "nan"), tl::Milliseconds(std::nan("")));
  loop.set_timeout(trace.timed(loop, "wrapped"), 4'294'967'303ms);
  loop.set_timeout(trace.timed(loop, "fraction"), 2900us);
  loop.run();
  EXPECT_EQ(trace.take(), GetParam() == tl::Profile::browser
                              ? "month0 negative0 nan0 fraction2 wrapped7"
                              : "month1 negative1 nan1 wrapped1 fraction2");
}

TEST_P(TimersTest, ADueTimerCanBeClearedAndAStaleIdTouchesNothing) {
  tl::TimerId second;
  const tl::TimerId first = loop.set_timeout([&] { loop.clear_timeout(second); }, 5ms);
  second = loop.set_timeout(trace("second"), 5ms);
  loop.run();
  for (int count = 0; count < 3; ++count) loop.set_timeout(trace("new"), 5ms);
  EXPECT_FALSE(loop.clear_timeout(first));
  EXPECT_FALSE(loop.clear_timeout(second));
  EXPECT_FALSE(loop.clear_timeout({}));
  loop.run();
  EXPECT_EQ(trace.take(), "new new new");
}

TEST_P(TimersTest, AnIntervalCanClearItselfAndKeepsItsCapturesMeanwhile) {
  bool alive = false;
  tl::TimerId id;
  id = loop.set_interval(
      [&, flag = alive_flag(alive)] {
        loop.clear_interval(id);
        trace.add(alive ? "alive" : "destroyed");
      },
      5ms);
  loop.run();
  EXPECT_EQ(trace.take(), "alive");
  EXPECT_FALSE(alive);
}

TEST_P(TimersTest, AnUnreferencedTimerDoesNotKeepTheLoopRunning) {
  loop.unref(loop.every(10ms, trace.timed(loop)));
  loop.after(25ms, [] {});
  EXPECT_FALSE(loop.run().work_remains);
  EXPECT_EQ(trace.take(), "10 20");
}

TEST_P(TimersTest, ClearingCountsATimerOutOnceHoweverItWasReferenced) {
  const tl::TimerId unreferenced = loop.after(1h, trace("never"));
  const tl::TimerId referenced_again = loop.after(1h, [] {});
  const tl::TimerId plain = loop.after(1h, [] {});
  loop.unref(unreferenced);
  loop.unref(referenced_again);
  loop.ref(referenced_again);
  loop.after(1ms, trace("last"));
  loop.unref(loop.after(2ms, trace("too late")));
  for (const tl::TimerId id : {unreferenced, referenced_again, plain}) {
    EXPECT_TRUE(loop.clear(id));
    EXPECT_FALSE(loop.clear(id));
  }
  loop.run();
  EXPECT_EQ(trace.take(), "last");
}

TEST_P(TimersTest, ARepeatingCoroutineOutlivesItsTimer) {
  const tl::TimerId id = loop.every(10ms, [&, word = std::string(40, 'x')]() -> tl::Promise<void> {
    co_await tl::sleep_for(100ms);
    trace.add(word.substr(38));
  });
  loop.after(25ms, [&] { loop.clear(id); });
  loop.run();
  EXPECT_EQ(trace.take(), "xx xx");
}

TEST_P(TimersTest, WithTimeoutGivesTheValueOrTimesOut) {
  EXPECT_EQ(loop.run_until(tl::with_timeout(tl::sleep_for(1s).then([] { return 3; }), 1h)), 3);
  loop.run();
  EXPECT_EQ(loop.now().time_since_epoch(), 1s) << "the timer of the limit must be cleared";
  EXPECT_EQ(failure_of(loop, tl::with_timeout(tl::sleep_for(1h), 1s)).code(), std::errc::timed_out);
}

TEST_P(TimersTest, YieldLetsADueTimerRun) {
  bool fired = false;
  loop.set_timeout([&] { fired = true; }, 5ms);
  loop.run_until(tl::spawn([&]() -> tl::Promise<void> {
    while (!fired) {
      loop.advance(1ms);
      co_await tl::yield();
    }
  }));
  EXPECT_LE(loop.now().time_since_epoch(), 7ms);
}

TEST_P(TimersTest, EveryRefusesAPeriodOfZero) {
  EXPECT_THAT(error_of([&] { loop.every(0ms, [] {}); }), HasSubstr("must be positive"));
}

TEST(Timers, NeverRunEarlyOnABusyLoop) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    int left = 0;
    std::function<void(int)> step = [&](int index) {
      busy_for(index % 7 * 37us);
      const auto check = [&, start = std::chrono::steady_clock::now()] {
        EXPECT_GE(std::chrono::steady_clock::now() - start, 1ms);
        --left;
      };
      loop.set_timeout(check, 1ms);
      loop.after(1ms, check);
      left += 2;
      if (index < 200) loop.post([&, index] { step(index + 1); });
    };
    step(0);
    loop.run();
    EXPECT_EQ(left, 0);
  }
}

TEST(Timers, FireUnderEachWayOfWaiting) {
  for (const tl::Wait wait :
       {tl::Wait::balanced, tl::Wait::sleep, tl::Wait::precise, tl::Wait::spin}) {
    for (const bool with_io : {false, true}) {
      tl::Loop loop({.wait = wait});
      const auto io = with_io ? std::make_unique<tl::Io>(loop) : nullptr;
      const tl::TimePoint start = loop.now();
      loop.run_until(tl::sleep_for(3ms));
      EXPECT_GE(loop.now() - start, 3ms);
    }
  }
}

TEST(Timers, DenseOnesRunInOrderAndNeverEarly) {
  tl::Loop loop;
  const tl::Io io(loop);
  constexpr int count = 40'000;
  const tl::TimePoint start = loop.now() + 10ms;
  std::vector<tl::TimePoint> deadlines;
  for (int index = 0; index < count; ++index) {
    const tl::TimePoint deadline = start + tl::Duration(loop.random().below(50'000'000));
    loop.at(deadline, [&, deadline] {
      ASSERT_GE(loop.now(), deadline);
      deadlines.push_back(deadline);
    });
  }
  loop.run();
  EXPECT_EQ(deadlines.size(), count);
  EXPECT_TRUE(std::ranges::is_sorted(deadlines));
}

TEST(Timers, ClearedOnesLeaveAnIdleLoopAsleep) {
  tl::Loop loop;
  const tl::Io io(loop);
  const tl::Sender keeps_running = loop.sender();
  for (int count = 0; count < 2000; ++count) loop.after(1ms, [] {});
  for (int count = 0; count < 300; ++count) loop.clear(loop.after(30ms, [] {}));
  loop.after(5ms, [&] { std::this_thread::sleep_for(5ms); });
  const std::jthread stopper([&, sender = loop.weak_sender()] {
    std::this_thread::sleep_for(500ms);
    sender.post([&] { loop.stop(); });
  });
  const auto before = counters::process_cpu_time();
  loop.run();
  EXPECT_LT(counters::process_cpu_time() - before, 150ms);
}

}  // namespace
