// How the work of a `Scope` or a `with_timeout` ends.
#include "support/fixtures.hpp"

namespace {

class Ownership : public EachProfile {
 protected:
  /// Traces its destruction, and anything else that happens to it.
  tl::Promise<void> sleeper(std::string name, std::stop_token stop = {}) {
    const auto local = on_destruction(trace("~" + name));
    try {
      co_await tl::sleep_for(1h, stop);
    } catch (const std::system_error&) {
      trace.add("caught-" + name);
      throw;
    }
  }

  tl::Promise<void> cleans_up(std::stop_token stop, tl::Duration length) {
    co_await tl::all_settled(tl::sleep_for(1h, stop));
    const auto pause = tl::shield([length] { return tl::sleep_for(length); }, 1h);
    co_await pause;
    trace.add("cleaned");
  }

  [[nodiscard]] tl::Duration elapsed() const { return loop.now().time_since_epoch(); }

  std::unique_ptr<tl::Scope> scope = std::make_unique<tl::Scope>();
};

INSTANTIATE_TEST_SUITE_P(, Ownership, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Ownership, WorkThatDestroysItsScopeOutlivesItsSiblingsAndNotItsCallers) {
  const auto child = [&](std::string& borrowed) -> tl::Promise<void> {
    const auto local = on_destruction(trace("~child"));
    co_await tl::yield();
    scope.reset();
    trace.add(borrowed);
    co_await tl::yield();
    trace.add("resumed");
  };
  for (const bool timed : {false, true}) {
    scope = std::make_unique<tl::Scope>();
    scope->spawn([&] { return sleeper("sibling"); });
    scope->spawn([&]() -> tl::Promise<void> {
      const auto local = on_destruction(trace("~parent"));
      std::string text = "a-text-that-is-too-long-to-be-inline";
      const auto start = [&](const std::stop_token& /*stop*/) { return child(text); };
      const auto work = timed ? tl::with_timeout(start, 1h) : child(text).then([] {});
      co_await tl::all(work);
    });
    loop.run();
    EXPECT_EQ(trace.take(), "~sibling a-text-that-is-too-long-to-be-inline ~child ~parent");
  }
}

TEST_P(Ownership, WorkThatDestroysAnOuterScopeOutlivesThoseWhoWaitByJoinOrNext) {
  const auto ends_it = [&](const std::string& borrowed) -> tl::Promise<int> {
    const auto local = on_destruction(trace("~child"));
    co_await tl::yield();
    scope.reset();
    trace.add(borrowed);
    co_await tl::yield();
    co_return 0;
  };
  const auto generate = [&](const std::string& borrowed) -> tl::AsyncGenerator<int> {
    co_yield ends_it(borrowed);
  };
  for (int way = 0; way < 3; ++way) {
    scope = std::make_unique<tl::Scope>();
    scope->spawn([&]() -> tl::Promise<void> {
      const auto local = on_destruction(trace("~parent"));
      const std::string text = "a-text-that-is-too-long-to-be-inline";
      const auto start = [&](tl::Scope& inner) { inner.spawn([&] { return ends_it(text); }); };
      tl::Scope inner;
      const tl::AsyncGenerator<int> generator = generate(text);
      if (way == 0) start(inner);
      const tl::Promise<void> work = way == 0   ? inner.join()
                                     : way == 1 ? tl::with_scope(start)
                                                : generator.next().then([] {});
      co_await work;
    });
    loop.run();
    EXPECT_EQ(trace.take(), "a-text-that-is-too-long-to-be-inline ~child ~parent") << way;
  }
}

TEST_P(Ownership, ALoopDestroysAllWorkYoungestFirst) {
  std::jthread([&] {
    tl::Scope outer;
    const tl::Loop own;
    const auto calls = [&](const std::string name) -> tl::Promise<void> {
      const auto local = on_destruction(trace("~" + name));
      const auto callee = tl::shield([&] { return sleeper(name + "-callee"); }, 1h);
      co_await callee;
    };
    calls("a");
    outer.spawn([&] { return calls("b"); });
    calls("c");
  }).join();
  EXPECT_EQ(trace.take(), "~c-callee ~c ~b-callee ~b ~a-callee ~a");
}

TEST_P(Ownership, WorkThatFailsInTimeTakesTheRestWithIt) {
  const auto work = [&](std::stop_token stop) -> tl::Promise<void> {
    sleeper("rest", stop);
    co_await tl::sleep_for(1ms);
    throw std::domain_error("failed");
  };
  EXPECT_THROW(loop.run_until(tl::with_timeout(work, 1min)), std::domain_error);
  EXPECT_EQ(trace.take(), "caught-rest ~rest");
  EXPECT_EQ(elapsed(), 1ms);
}

TEST_P(Ownership, TimeoutsThatAreNestedTooDeepAreRefused) {
  std::function<tl::Promise<void>(std::stop_token)> nest =
      [&](std::stop_token stop) -> tl::Promise<void> {
    co_await tl::ready();
    const auto inner = tl::with_timeout(nest, 1h, stop);
    co_await inner;
  };
  EXPECT_THROW(loop.run_until(nest({})), std::length_error);
}

TEST_P(Ownership, AScopesDestructorDestroysAllItsWorkYoungestFirstAndResumesNone) {
  scope->spawn(
      [&, capture = on_destruction(trace("~capture"))](std::stop_token stop) -> tl::Promise<void> {
        const auto local = on_destruction(trace("~outer"));
        const auto first = sleeper("first", stop);
        co_await tl::yield();
        sleeper("detached");
        tl::sleep_for(1h).finally(trace("handler"));
        tl::post_task(trace("task"), tl::Priority::background);
        loop.stop();
        co_await tl::all(first,
                         tl::with_timeout([&](auto inner) { return sleeper("timed", inner); }, 1h));
      });
  loop.run();
  trace.take();
  scope.reset();
  EXPECT_EQ(trace.take(), "~timed ~detached ~first ~outer ~capture");
  loop.run();
  EXPECT_EQ(trace.take(), "");
  EXPECT_EQ(elapsed(), 0s);
}

TEST_P(Ownership, AResumptionThatIsQueuedAlreadyDoesNotRun) {
  const tl::Deferred<void> go = tl::with_resolvers();
  scope->spawn([&]() -> tl::Promise<void> {
    co_await go.promise;
    trace.add("resumed");
  });
  go.promise.then(trace("outsider"));
  go.resolver.resolve();
  scope.reset();
  loop.run();
  EXPECT_EQ(trace.take(), "outsider");
}

TEST_P(Ownership, ThoseOutsideAreToldAndWhatIsNotTheScopesGoesOn) {
  const tl::Promise<void> shared = tl::sleep_for(1ms).then(trace("shared"));
  tl::Scope other;
  const auto spawned = scope->spawn([&]() -> tl::Promise<void> {
    loop.post(trace("posted"));
    other.spawn([&] { return tl::sleep_for(2ms).then(trace("other")); });
    co_await shared;
  });
  spawned.then(trace("never"));
  const auto joined = scope->join();
  scope.reset();
  EXPECT_EQ(failure_of(loop, spawned).code(), std::errc::operation_canceled);
  loop.run();
  EXPECT_TRUE(joined.fulfilled());
  EXPECT_EQ(trace.take(), "posted shared other");
}

TEST_P(Ownership, WorkMayDestroyItsOwnScope) {
  scope->spawn([&] { return sleeper("sibling"); });
  scope->spawn([&, word = std::string(50, 'w')]() -> tl::Promise<void> {
    const auto local = on_destruction(trace("~self"));
    co_await tl::yield();
    scope.reset();
    trace.add(word.substr(49));
    co_await tl::yield();
    trace.add("never");
  });
  loop.run();
  EXPECT_EQ(trace.take(), "~sibling w ~self");
}

TEST_P(Ownership, AScopeMayOutliveItsLoop) {
  std::jthread([&] {
    tl::Scope outer;
    tl::Loop own;
    outer.spawn([&] { return tl::with_timeout([&](auto) { return sleeper("x"); }, 1h); });
  }).join();
  EXPECT_EQ(trace.take(), "~x");
}

TEST_P(Ownership, CloseWaitsForWhatTheSpawnedWorkLeftBehind) {
  scope->spawn([&](const std::stop_token& stop) {
    sleeper("deaf");
    return tl::all(tl::sleep_for(1h, stop), cleans_up(stop, 5ms));
  });
  loop.run_until(scope->close());
  EXPECT_EQ(trace.take(), "caught-deaf ~deaf cleaned");
  EXPECT_EQ(elapsed(), 5ms);
}

TEST_P(Ownership, ATimeoutSettlesOnceTheWorkHasEnded) {
  const auto work = [&](std::stop_token stop) -> tl::Promise<void> {
    const auto local = on_destruction(trace("~outer"));
    co_await tl::all(sleeper("inner", stop), cleans_up(stop, 5ms));
  };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(work, 10ms)).code(), std::errc::timed_out);
  EXPECT_EQ(trace.take(), "caught-inner ~inner cleaned ~outer");
  EXPECT_EQ(elapsed(), 15ms);
}

TEST_P(Ownership, WorkThatIgnoresItsTokenIsCancelledAtTheTimeout) {
  const auto deaf = [&](const std::stop_token&) { return sleeper("deaf"); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(deaf, 10ms)).code(), std::errc::timed_out);
  EXPECT_EQ(trace.take(), "caught-deaf ~deaf");
  loop.run();
  EXPECT_EQ(elapsed(), 10ms);
}

TEST_P(Ownership, ATimeoutLosesNeitherAValueNorAFailure) {
  const auto late = [&](const std::stop_token& stop) {
    return cleans_up(stop, 1ms).then([] { return 7; });
  };
  EXPECT_EQ(loop.run_until(tl::with_timeout(late, 10ms)), 7);

  const auto fails = [&](const std::stop_token& stop) {
    return cleans_up(stop, 1ms).then([] { throw std::runtime_error("boom"); });
  };
  const std::system_error error = failure_of(loop, tl::with_timeout(fails, 10ms));
  EXPECT_EQ(error.code(), std::errc::timed_out);
  EXPECT_THAT(error.what(), HasSubstr("boom"));
}

TEST_P(Ownership, WhatWorkLeavesRunningWithinItsLimitBelongsToItsCaller) {
  const auto leaves = [&](const std::string& name) {
    return tl::with_timeout([=, this](const std::stop_token&) { return void(sleeper(name)); }, 1ms);
  };
  loop.run_until(tl::all(leaves("free"), scope->spawn([&] { return leaves("scoped"); })));
  scope.reset();
  EXPECT_EQ(trace.take(), "~scoped");
  loop.run();
  EXPECT_EQ(elapsed(), 1h);
}

TEST_P(Ownership, ATimeoutWithAStoppedTokenStartsNothing) {
  scope->cancel();
  const auto work = [&](const std::stop_token&) { trace.add("started"); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(work, 1h, scope->token())).code(),
            std::errc::operation_canceled);
  EXPECT_EQ(trace.take(), "");
}

}  // namespace
