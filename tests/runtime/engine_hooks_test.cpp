// What a script engine needs of the loop.
#include "support/fixtures.hpp"

namespace {

class EngineHooks : public EachProfile {};

INSTANTIATE_TEST_SUITE_P(, EngineHooks, testing::ValuesIn(all_profiles), profile_name);

TEST_P(EngineHooks, AnInternedSiteNamesItsWorkAndIsAsSmallAsAnyOther) {
  static_assert(sizeof(tl::Site) == sizeof(std::source_location));
  loop.post([] {}, tl::Site::intern(std::string("scripts/") + "app.js", 12));
  EXPECT_EQ(to_string(loop.keeping_alive()), "waiting:\n  posted task at app.js:12");
  EXPECT_EQ(tl::Site::intern("app.js", 1).file_name(), tl::Site::intern("app.js", 1).file_name());
  EXPECT_EQ(tl::Site::intern(std::string(5000, 'x'), 1).line(), 0);
  EXPECT_EQ(tl::Site(std::source_location::current()).line(), __LINE__);
}

TEST_P(EngineHooks, AForeignRejectionIsReportedUnlessItIsHandledInItsCheckpoint) {
  loop.on_unhandled_rejection([&](const std::exception_ptr& reason) {
    trace.add(error_of([&] { std::rethrow_exception(reason); }));
  });
  loop.on_rejection_handled(trace("handled"));
  const tl::ForeignRejection soon(std::make_exception_ptr(std::runtime_error("soon")));
  const tl::ForeignRejection late(std::make_exception_ptr(std::runtime_error("late")));
  loop.queue_microtask([&] { soon.handled(); });
  loop.after(1ms, [&] { late.handled(), late.handled(); });
  loop.run();
  EXPECT_EQ(trace.take(), "late handled");
}

TEST_P(EngineHooks, AnIdGoesThroughADoubleAndAStaleNumberNamesNothing) {
  const tl::TimerId first = loop.set_timeout(trace("first"), 1ms);
  EXPECT_EQ(loop.id_of(first.number()), first);
  loop.clear(first);
  loop.set_timeout(trace("second"), 1ms);
  for (const double number : {first.number(), 0.0, -1.0, 1.5, 1e300, std::nan("")})
    EXPECT_FALSE(loop.clear(loop.id_of(number)));
  loop.run();
  EXPECT_EQ(trace.take(), "second");
}

TEST_P(EngineHooks, OnlyNode10EndsAnUnreferencedTimeoutThatRefreshesItself) {
  tl::TimerId id;
  int runs = 0;
  id = loop.set_timeout(
      [&] {
        if (runs++ == 0) loop.refresh(id);
      },
      1ms);
  loop.unref(id);
  loop.set_timeout([] {}, 100ms);
  loop.run();
  EXPECT_EQ(runs, GetParam() == tl::Profile::node10 ? 1 : 2);
}

TEST_P(EngineHooks, ARefreshedTimerStartsAgainAndKeepsItsReference) {
  tl::TimerId id;
  int runs = 0;
  id = loop.set_timeout(
      [&] {
        trace.timed(loop, "timer")();
        EXPECT_TRUE(++runs == 1 ? loop.refresh(id) : !loop.clear(id));
      },
      10ms);
  const tl::TimerId interval = loop.set_interval(trace.timed(loop, "interval"), 15ms);
  loop.unref(interval);
  loop.after(4ms, [&] { loop.refresh(id), loop.refresh(interval); });
  EXPECT_TRUE(loop.has_ref(id));
  loop.run();
  EXPECT_EQ(trace.take(), "timer14 interval19 timer24");
  EXPECT_FALSE(loop.refresh(id) || loop.has_ref(id) || loop.has_ref(interval));
  EXPECT_THROW(loop.refresh(loop.after(1ms, [] {})), std::invalid_argument);
}

TEST_P(EngineHooks, ADelayedTaskThatIsStoppedOrLosesItsScopeKeepsNothingWaiting) {
  std::stop_source stop;
  tl::post_task(trace("ran"), {.delay = 1h}, stop.get_token()).catch_error(trace("stopped"));
  tl::Scope().spawn([&] { return tl::post_task(trace("ran"), {.delay = 1h}); });
  stop.request_stop();
  loop.run();
  EXPECT_EQ(trace.take(), "stopped");
  EXPECT_EQ(loop.now(), tl::TimePoint());
}

}  // namespace
