// How a cancellation goes through work that was given no token.
#include <future>
#include <thread>

#include "support/fixtures.hpp"

namespace {

class Cancelling : public EachProfile {
 protected:
  /// Traces how its wait ends, and its own end.
  tl::Promise<void> waits(std::string name, std::function<tl::Promise<void>()> start) {
    const auto local = on_destruction(trace("~" + name));
    const tl::Settled<void> outcome = co_await tl::settled(start());
    if (outcome.fulfilled()) co_return;
    trace.add(name + (outcome.error() == std::errc::operation_canceled ? ":cancelled" : ":failed"));
    std::rethrow_exception(outcome.reason);
  }
  tl::Promise<void> sleeps(std::string name, tl::Duration length = 1h) {
    return waits(std::move(name), [length] { return tl::sleep_for(length); });
  }

  [[nodiscard]] tl::Duration elapsed() const { return loop.now().time_since_epoch(); }

  tl::Scope scope;
};

INSTANTIATE_TEST_SUITE_P(, Cancelling, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Cancelling, EveryKindOfWaitRejectsAndTakesNothing) {
  const tl::Channel<int> empty(0);
  const tl::Channel<int> full(0);
  const tl::Semaphore none(0);
  const tl::Deferred<void> outside = tl::with_resolvers();
  tl::Scope other;
  other.spawn([&] { return outside.promise.then(trace("other")); });
  std::vector<tl::Promise<void>> all;
  scope.spawn([&] {
    all = {tl::sleep_for(1h),
           tl::set_timeout(1h),
           tl::yield(),
           tl::post_task(trace("ran"), {.delay = 1h}),
           empty.receive().then([] {}),
           full.send(1),
           none.acquire().then([] {}),
           other.join(),
           outside.promise.then(trace("handler")),
           tl::race(outside.promise),
           tl::with_timeout(outside.promise, 1h),
           tl::with_timeout([&] { return outside.promise; }, 1h),
           tl::with_scope([&](tl::Scope&) { return outside.promise; })};
  });
  loop.run_until(scope.close());
  for (const tl::Promise<void>& each : all)
    EXPECT_EQ(failure_of(loop, each).code(), std::errc::operation_canceled) << &each - all.data();
  EXPECT_FALSE(empty.try_send(1));
  outside.resolver.resolve();
  loop.run();
  EXPECT_EQ(trace.take(), "other");
  EXPECT_EQ(elapsed(), 0s);
}

TEST_P(Cancelling, ALaterWaitTakesNothingAndRejectsInALaterTask) {
  const tl::Channel<int> channel(1);
  EXPECT_TRUE(channel.try_send(1));
  scope.cancel();
  const auto late = scope.spawn([&] { return channel.receive(); });
  loop.checkpoint();
  EXPECT_FALSE(late.settled());
  EXPECT_EQ(failure_of(loop, late).code(), std::errc::operation_canceled);
  EXPECT_EQ(channel.size(), 1);
}

TEST_P(Cancelling, CalleesEndFirstThoughACombinatorIsDecidedEarlier) {
  const tl::Deferred<void> outside = tl::with_resolvers();
  const auto slow = [&] { return tl::shield([&] { return sleeps("callee", 5ms); }, 1h); };
  scope.spawn(
      [&] { return waits("all", [&] { return tl::all(outside.promise, slow()).then([] {}); }); });
  scope.spawn([&] { return waits("race", [&] { return tl::race(outside.promise, slow()); }); });
  loop.run_until(scope.close());
  EXPECT_EQ(trace.take(), "~callee all:cancelled ~all ~callee race:cancelled ~race");
}

TEST_P(Cancelling, WorkThatCatchesEverythingIsDestroyedAfterItsShield) {
  int caught = 0;
  scope.spawn([&]() -> tl::Promise<void> {
    const auto local = on_destruction(trace("~stubborn"));
    for (;; ++caught) co_await tl::settled(tl::sleep_for(1h));
  });
  scope.spawn([&] {
    return tl::shield(
        [&]() -> tl::Promise<void> {
          while (caught < 2000) co_await tl::yield();
          trace.add("shielded");
        },
        1h);
  });
  loop.run_until(scope.close());
  EXPECT_EQ(trace.take(), "shielded ~stubborn");
}

TEST_P(Cancelling, AShieldHasALimitAndCanBeRepeated) {
  scope.spawn([&]() -> tl::Promise<void> {
    co_await tl::settled(tl::sleep_for(1h));
    for (int count = 0; count < 2000; ++count)
      co_await tl::shield([] { return tl::sleep_for(1ms); }, 1s);
    const auto slow = tl::settled(tl::shield([&] { return sleeps("slow"); }, 1s));
    EXPECT_EQ((co_await slow).error(), std::errc::timed_out);
  });
  loop.run_until(scope.close());
  EXPECT_EQ(trace.take(), "slow:cancelled ~slow");
  EXPECT_EQ(elapsed(), 3s);
}

TEST_P(Cancelling, WithScopeWaitsForAllItsWorkAndThenHasTheValue) {
  const auto body = [&](tl::Scope& inner) {
    inner.spawn([&] { return sleeps("spawned", 1ms); });
    sleeps("stray", 2ms);
    std::ignore = tl::race(tl::yield(), tl::sleep_for(1h));
    return 7;
  };
  EXPECT_EQ(loop.run_until(tl::with_scope(body)), 7);
  EXPECT_EQ(trace.take(), "~spawned ~stray");
  EXPECT_EQ(elapsed(), 2ms);
}

TEST_P(Cancelling, WithScopeFailsFastAlsoIfItsBodyThrows) {
  for (const bool body_throws : {false, true}) {
    const auto body = [&](tl::Scope& inner) -> tl::Promise<void> {
      const auto local = on_destruction(trace("~body"));
      inner.spawn([&] { return sleeps("child"); });
      if (body_throws) throw std::domain_error("planted");
      inner.spawn([] { throw std::domain_error("planted"); });
      co_await inner.join();
    };
    EXPECT_THROW(loop.run_until(tl::with_scope(body)), std::domain_error);
    EXPECT_EQ(trace.take(),
              body_throws ? "~body child:cancelled ~child" : "child:cancelled ~child ~body");
  }
  loop.run();
}

TEST_P(Cancelling, WorkThatIsCutShortIsNoSuccessUnlessItCancelledItself) {
  const auto parts = [&](tl::Scope& inner) { inner.spawn([] { return tl::sleep_for(1h); }); };
  const auto joined = [&](std::stop_token stop) -> tl::Promise<void> {
    tl::Scope inner(stop);
    parts(inner);
    co_await inner.join();
  };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(joined, 1ms)).code(), std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, tl::with_timeout([&] { return tl::with_scope(parts); }, 1ms)).code(),
            std::errc::timed_out);
  loop.run_until(tl::with_scope([&](tl::Scope& inner) {
    parts(inner);
    inner.cancel();
    return tl::sleep_for(1h);
  }));
  parts(scope);
  scope.cancel();
  loop.run_until(scope.join());
  EXPECT_EQ(elapsed(), 2ms);
}

TEST_P(Cancelling, SpawnedWorkThatLosesItsResolverRejects) {
  tl::Deferred<void> reply = tl::with_resolvers();
  const auto work = scope.spawn([&] { return reply.promise.then([] {}); });
  reply.resolver = {};
  EXPECT_EQ(failure_of(loop, work).code(), std::future_errc::broken_promise);
  EXPECT_EQ(failure_of(loop, scope.spawn([&] { return reply.promise; })).code(),
            std::future_errc::broken_promise);
}

TEST_P(Cancelling, WorkThatCatchesEveryCancellationIsDestroyed) {
  const auto stubborn = [this]() -> tl::Promise<void> {
    const auto local = on_destruction(trace("destroyed"));
    while (true) co_await tl::settled(tl::sleep_for(1ms));
  };
  const auto in_a_scope = [&] {
    return tl::with_scope([&](tl::Scope& inner) { inner.spawn(stubborn); });
  };
  const auto in_a_timeout = [&] { return tl::with_timeout(stubborn, 1h); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(stubborn, 5ms)).code(), std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(in_a_scope, 5ms)).code(), std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(in_a_timeout, 5ms)).code(), std::errc::timed_out);
  scope.spawn(stubborn);
  loop.run_until(scope.close());
  EXPECT_EQ(trace.take(), "destroyed destroyed destroyed destroyed");
}

TEST_P(Cancelling, ARetriedSpawnOrJoinLetsTheLoopGoOn) {
  for (const auto& [spawns, joins] : {std::pair(true, false), {false, true}, {true, true}}) {
    int tries = 0;
    const auto retry = [&tries, spawns = spawns,
                        joins = joins](tl::Scope& inner) -> tl::Promise<void> {
      co_await tl::settled(tl::sleep_for(1h));
      for (; tries < 5000; ++tries) {
        tl::Promise<void> attempt;
        if (spawns) attempt = inner.spawn([] {});
        if (joins) attempt = inner.join();
        co_await tl::settled(attempt);
      }
    };
    const auto work = tl::with_timeout([&] { return tl::with_scope(retry); }, 1ms);
    EXPECT_EQ(failure_of(loop, work).code(), std::errc::timed_out);
    EXPECT_EQ(tries, 1000);
  }
}

TEST_P(Cancelling, SpawnedWorkThatClosesItsScopeDoesNotWaitForItself) {
  tl::Promise<void> not_awaited;
  scope.spawn([&] { return tl::shield([&] { return sleeps("clean-up", 5ms); }, 1h); });
  scope.spawn([&] {
    not_awaited = scope.close();
    return waits("closer", [&] { return scope.close(); });
  });
  loop.run_until(tl::all(scope.close(), not_awaited));
  EXPECT_EQ(trace.take(), "closer:cancelled ~closer ~clean-up");
}

TEST_P(Cancelling, TheBodyOfAScopeStillWaitsForWhatItSpawned) {
  loop.run_until(tl::with_scope([&](tl::Scope& inner) {
    inner.spawn([&] { return tl::shield([&] { return sleeps("clean-up", 5ms); }, 1h); });
    return waits("body", [&] { return inner.close(); });
  }));
  EXPECT_EQ(trace.take(), "~clean-up ~body");
}

TEST_P(Cancelling, IsNotMistakenForAFailureOfAnyOrForATimeout) {
  const auto slow = [&] {
    return sleeps("slow").finally([] { return tl::shield([] { return tl::sleep_for(1s); }, 1h); });
  };
  scope.spawn(
      [&] { return waits("any", [] { return tl::any(tl::sleep_for(1h), tl::sleep_for(1h)); }); });
  scope.spawn([&] { return waits("limit", [&] { return tl::with_timeout(slow(), 5ms); }); });
  loop.run_until(scope.close());
  EXPECT_THAT(trace.take(), AllOf(HasSubstr("any:cancelled"), HasSubstr("limit:cancelled")));
}

TEST_P(Cancelling, DoesNotHideAFailureBelowATimeout) {
  const auto fails = [] {
    return tl::sleep_for(1h).catch_error([] { throw std::runtime_error("planted"); });
  };
  const auto work = tl::with_scope([&](tl::Scope& inner) {
    inner.spawn([&] { return tl::with_timeout(fails, 1h); });
    inner.cancel();
  });
  EXPECT_EQ(error_of([&] { loop.run_until(work); }), "planted");
}

TEST_P(Cancelling, WorkThatEndsItsScopeSparesACallerWhoseWaitIsStillBeingSetUp) {
  std::optional<tl::Scope> doomed;
  const auto callee = [&]() -> tl::Promise<void> {
    co_await tl::ready();
    doomed.reset();
    trace.add("callee");
  };
  const auto through_a_handler = [&] { return tl::sleep_for(1ms).then(callee); };
  for (const std::function<tl::Promise<void>()>& call :
       std::vector<std::function<tl::Promise<void>()>>{[&] { return callee(); },
                                                       through_a_handler}) {
    doomed.emplace().spawn([&]() -> tl::Promise<void> {
      const auto local = on_destruction(trace("~caller"));
      co_await call();
    });
    loop.run();
    EXPECT_EQ(trace.take(), "callee ~caller");
  }
}

TEST_P(Cancelling, OnlyAnOutsiderIsReportedAndIsToldWhatEndedTheWork) {
  std::vector<std::string> reports;
  loop.on_unhandled_rejection(
      [&](const std::exception_ptr& reason) { reports.push_back(message_of(reason)); });
  tl::Promise<void> shared;
  const auto work = [&] {
    sleeps("stray");
    return shared = tl::sleep_for(1h);
  };
  tl::settled(tl::with_timeout(work, 1ms));
  const std::string text = "sleep at " + here(-3) + ", cancelled by with_timeout at " + here(-1);
  shared.then([] {});
  loop.run();
  EXPECT_THAT(reports, ElementsAre(HasSubstr(text)));
}

TEST_P(Cancelling, ALargeCancellationLetsATimerIn) {
  int ended = 0;
  int ended_at_the_timer = -1;
  for (int count = 0; count < 10'000; ++count) {
    scope.spawn([&](const std::stop_token& stop) {
      return tl::sleep_for(1h, count % 2 == 0 ? stop : std::stop_token()).finally([&] {
        if (++ended == 1) loop.after(0ms, [&] { ended_at_the_timer = ended; });
      });
    });
  }
  loop.run_until(scope.close());
  EXPECT_EQ(ended, 10'000);
  EXPECT_THAT(ended_at_the_timer, AllOf(testing::Gt(0), testing::Lt(500)));
}

TEST_P(Cancelling, ATokenThatACoroutineTakesByReferenceLastsAndIsStopped) {
  static const auto watches = [](const std::stop_token& stop) -> tl::Promise<bool> {
    co_await tl::settled(tl::sleep_for(1h));
    co_return stop.stop_requested();
  };
  EXPECT_TRUE(loop.run_until(tl::with_timeout(watches, 1ms)));
  tl::Scope limited({.limit = 1});
  limited.spawn([] { return tl::sleep_for(1ms); });
  const tl::Promise<tl::Settled<bool>> queued = tl::settled(limited.spawn(watches));
  loop.run_until(tl::sleep_for(2ms));
  limited.cancel();
  EXPECT_EQ(loop.run_until(queued).value, true);
}

TEST_P(Cancelling, ATimeoutWaitsForTheWorkOfAScopeThatItsTokenCancels) {
  static std::optional<tl::Scope> linked;
  const auto start = [](const std::stop_token& stop) {
    return linked.emplace(stop).spawn([&stop] {
      return tl::shield([] { return tl::sleep_for(5ms); }, 1s).then([&stop] {
        return stop.stop_requested();
      });
    });
  };
  EXPECT_TRUE(loop.run_until(tl::with_timeout(start, 1ms)));
  linked.reset();
}

TEST_P(Cancelling, AReceiveWithItsScopesTokenTakesNothingOnceAnotherThreadHasCancelled) {
  const tl::Channel<int> channel(1);
  const auto received =
      tl::settled(scope.spawn([&](const std::stop_token& stop) { return channel.receive(stop); }));
  loop.checkpoint();
  std::thread([&] { scope.cancel(); }).join();
  EXPECT_TRUE(channel.try_send(1));
  EXPECT_EQ(loop.run_until(received).error(), std::errc::operation_canceled);
  EXPECT_EQ(channel.size(), 1);
}

TEST(Settled, LeavesTheReasonToOtherHoldersOfThePromise) {
  tl::Loop loop;
  const auto held = tl::Promise<int>::reject(std::runtime_error("failed"));
  for (int count = 0; count < 2; ++count)
    EXPECT_FALSE(loop.run_until(tl::settled(held)).fulfilled());
  const auto twice = [](auto promise) { return tl::all_settled(promise, promise); };
  const auto [first, second] =
      loop.run_until(twice(tl::Promise<int>::reject(std::runtime_error("failed"))));
  EXPECT_FALSE(first.fulfilled() || second.fulfilled());
}

TEST(Settled, HasACodeForEveryFailure) {
  const auto code_of = [](auto error) {
    return tl::Settled<int>{{}, std::make_exception_ptr(error)}.error();
  };
  const std::error_code full = make_error_code(std::errc::no_space_on_device);
  EXPECT_FALSE((tl::Settled<int>{1, nullptr}.error()));
  EXPECT_EQ(code_of(std::filesystem::filesystem_error("write", full)), full);
  EXPECT_EQ(code_of(std::future_error(std::future_errc::broken_promise)),
            std::future_errc::broken_promise);
  EXPECT_EQ(code_of(std::bad_alloc()), std::errc::not_enough_memory);
  for (const std::error_code other : {code_of(std::runtime_error("")), code_of(7), code_of("text")})
    EXPECT_STREQ(other ? other.category().name() : "", "tickloop");
}

}  // namespace
