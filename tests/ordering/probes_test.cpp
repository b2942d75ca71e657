// The probes that Node answers, alone or beside Chromium.
#include "ordering/probe_fixture.hpp"

namespace {

class Probe : public ProbeFixture {};
class NodeProbe : public ProbeFixture {};
class Node20Probe : public ProbeFixture {};
class EventTargetProbe : public ProbeFixture {};

INSTANTIATE_TEST_SUITE_P(, Probe, testing::ValuesIn(all_profiles), profile_name);
INSTANTIATE_TEST_SUITE_P(, NodeProbe, testing::Values(tl::Profile::node, tl::Profile::node10),
                         profile_name);
INSTANTIATE_TEST_SUITE_P(, Node20Probe, testing::Values(tl::Profile::node), profile_name);
INSTANTIATE_TEST_SUITE_P(, EventTargetProbe,
                         testing::Values(tl::Profile::browser, tl::Profile::node), profile_name);

TEST_P(Probe, IntervalAfterAStall) {
  id = loop.set_interval(
      [&] {
        trace.timed(loop)();
        if (++runs == 2) loop.clear_interval(id);
      },
      100ms);
  loop.advance(540ms);
  expect_the_engines_answer();
}

TEST_P(Probe, OverdueTimersOfTwoDelays) {
  loop.set_timeout(trace("A"), 200ms);
  loop.advance(150ms);
  loop.set_timeout(trace("B"), 100ms);
  loop.set_timeout(trace("C"), 200ms);
  loop.advance(250ms);
  expect_the_engines_answer();
}

TEST_P(Probe, AClearedFirstTimerStillRanksItsList) {
  id = loop.set_timeout(trace("A"), 100ms);
  loop.advance(50ms);
  loop.set_timeout(trace("B"), 70ms);
  loop.set_timeout(trace("C"), 100ms);
  loop.clear_timeout(id);
  loop.advance(150ms);
  expect_the_engines_answer();
}

TEST_P(Probe, ZeroDelayAgainstAnOverdueTimer) {
  loop.set_timeout(trace("overdue"), 10ms);
  loop.advance(30ms);
  loop.set_timeout(trace("zero"));
  loop.advance(5ms);
  expect_the_engines_answer();
}

TEST_P(Probe, ZeroMeansOneMillisecond) {
  loop.set_timeout(trace("one"), 1ms);
  loop.set_timeout(trace("zero"));
  expect_the_engines_answer();
}

TEST_P(Probe, CheckpointBetweenLists) {
  loop.set_timeout([&] { trace.add("a1"), micro(trace("m1")); }, 10ms);
  loop.set_timeout([&] { trace.add("a2"), micro(trace("m2")); }, 10ms);
  loop.set_timeout(trace("b"), 20ms);
  loop.advance(40ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, IntervalRearmsBetweenCallbackAndCheckpoint) {
  id = loop.set_interval(
      [&] {
        trace.add("interval");
        if (++runs == 2 && loop.clear_interval(id)) return;
        loop.set_timeout(trace("from-callback"), 30ms);
        micro([&] { loop.set_timeout(trace("from-microtask"), 30ms); });
      },
      30ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, APhaseHasNoLimit) {
  for (int count = 0; count < 5000; ++count) {
    loop.set_immediate([&] {
      if (++runs > 1) return;
      loop.set_timeout([&] { trace.add(std::to_string(runs)); }, 1ms);
      loop.advance(5ms);
    });
  }
  expect_the_engines_answer();
}

TEST_P(Probe, OverflowingDelays) {
  loop.set_timeout(trace("20ms"), 20ms);
  loop.set_timeout(trace("wrapped-to-40ms"), 4'294'967'336ms);
  loop.set_timeout(trace("month"), 30 * 24h);
  loop.set_timeout(trace("nan"), tl::Milliseconds(std::nan("")));
  loop.set_timeout(trace("negative"), -5ms);
  expect_the_engines_answer();
}

TEST_P(Probe, HandledByAnEarlierReport) {
  rejected("1");
  const auto second = rejected("2");
  loop.on_unhandled_rejection([&](const std::exception_ptr& reason) {
    trace.add("unhandled" + message_of(reason));
    second.catch_error(trace("caught"));
  });
  expect_the_engines_answer();
}

TEST_P(Probe, HandledLate) {
  loop.on_unhandled_rejection(trace("unhandled"));
  loop.on_rejection_handled(trace("handled"));
  const auto promise = rejected("1");
  loop.set_timeout(
      [&] {
        promise.catch_error(trace("caught"));
        micro(trace("microtask"));
        trace.add("timer");
      },
      20ms);
  loop.set_timeout(trace("next-timer"), 40ms);
  expect_the_engines_answer();
}

TEST_P(Probe, HandledInsideItsOwnReport) {
  const auto promise = rejected("1");
  loop.on_unhandled_rejection(
      [&] { trace.add("unhandled"), promise.catch_error(trace("caught")); });
  loop.on_rejection_handled(trace("handled"));
  loop.set_timeout(trace("end"), 20ms);
  expect_the_engines_answer();
}

TEST_P(Probe, ATimerThrows) {
  loop.on_error(trace("uncaught"));
  loop.set_timeout([&] { fail(); }, 5ms);
  for (const char* name : {"second", "third"}) loop.set_timeout(trace(name), 5ms);
  loop.advance(10ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnImmediateThrows) {
  loop.on_error(trace("uncaught"));
  loop.set_immediate([&] { fail(); });
  for (const char* name : {"second", "third"}) loop.set_immediate(trace(name));
  expect_the_engines_answer();
}

TEST_P(Node20Probe, TheLastImmediateThrows) {
  loop.on_error(trace("uncaught"));
  loop.set_immediate([&] {
    loop.set_immediate(trace("next"));
    loop.set_timeout(trace("timer"), 1ms);
    loop.advance(3ms);
    fail();
  });
  expect_the_engines_answer();
}

TEST_P(EventTargetProbe, AListenerThrows) {
  loop.on_error(trace("uncaught"));
  inner.add_event_listener("x", [&] { fail(); });
  inner.add_event_listener("x", trace("second"));
  inner.dispatch_event(tl::Event("x"));
  trace.add("after");
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnUnreferencedImmediateAfterTheLastTimer) {
  loop.set_timeout([&] { trace.add("timer"), loop.unref(loop.set_immediate(trace("immediate"))); },
                   50ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnUnreferencedImmediateInTheFirstTurn) {
  loop.set_timeout([&] { trace.add("timer"), loop.unref(loop.set_immediate(trace("immediate"))); },
                   1ms);
  loop.advance(5ms);
  expect_the_engines_answer();
}

TEST_P(Node20Probe, AnUnreferencedImmediateDoesNotEndAWait) {
  loop.unref(loop.set_immediate(trace.timed(loop, "immediate")));
  loop.set_timeout(trace("timer"), 100ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnUnreferencedTimerFallsDueInTheLastImmediate) {
  loop.set_immediate([&] {
    loop.unref(loop.set_timeout(trace("timer"), 1ms));
    loop.advance(5ms);
    trace.add("immediate");
  });
  expect_the_engines_answer();
}

TEST_P(Node20Probe, AChainOfMessages) {
  std::function<void()> next = [&] {
    if (++runs <= 3 || runs >= 1000) trace.add("m" + std::to_string(runs));
    if (runs == 1) loop.set_immediate(trace("immediate"));
    if (runs < 1001) loop.post(next);
  };
  loop.post(next);
  expect_the_engines_answer();
}

TEST_P(Node20Probe, APromiseOfATimeout) {
  loop.set_timeout(trace("first"), 5ms);
  tl::set_timeout(5ms).then(trace("promise"));
  loop.set_timeout(trace("last"), 5ms);
  expect_the_engines_answer();
}

TEST_P(Probe, AnIntervalThrows) {
  loop.on_error(trace("uncaught"));
  id = loop.set_interval(
      [&] {
        trace.add("interval");
        ++runs == 2 ? static_cast<void>(loop.clear(id)) : fail();
      },
      10ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, ATickThrows) {
  loop.on_error(trace("uncaught"));
  const auto two_ticks = [&] { loop.next_tick([&] { fail(); }), loop.next_tick(trace("tick")); };
  loop.set_immediate(two_ticks);
  loop.set_immediate(trace("second"));
  loop.set_timeout([&] { loop.set_immediate(trace("immediate")), two_ticks(); }, 30ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnUnreferencedTimerThrows) {
  loop.on_error(trace("uncaught"));
  loop.unref(loop.set_timeout([&] { loop.set_immediate(trace("first")), fail(); }, 10ms));
  loop.unref(loop.set_timeout(
      [&] { loop.set_immediate(trace("second")), loop.next_tick([&] { fail(); }); }, 50ms));
  loop.unref(loop.set_timeout([&] { fail(); }, 90ms));
  loop.set_timeout(trace("last"), 130ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, AnIntervalUnrefsItselfAndThrows) {
  loop.on_error(trace("uncaught"));
  id = loop.set_interval(
      [&] {
        trace.add("interval");
        loop.unref(id);
        if (++runs < 3) throw std::runtime_error("planted");
        loop.clear(id);
      },
      20ms);
  loop.set_timeout(trace("last"), 150ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, Refreshing) {
  id = loop.set_timeout(
      [&] {
        trace.timed(loop, "timer")();
        if (++runs == 1) loop.refresh(id);
      },
      100ms);
  loop.set_timeout(trace("second"), 100ms);
  loop.set_timeout([&] { loop.refresh(id); }, 50ms);
  expect_the_engines_answer();
}

TEST_P(NodeProbe, BeforeExit) {
  loop.on_before_exit([&] {
    trace.add("before"), micro(trace("microtask"));
    if (++runs == 1) loop.set_timeout(trace("timer"), 5ms);
  });
  loop.unref(loop.set_timeout(trace("never"), 1s));
  expect_the_engines_answer();
}

TEST_P(Probe, AsyncGeneratorHops) {
  const auto values = [&]() -> tl::AsyncGenerator<int> {
    trace.add("start");
    co_yield 1;
    trace.add("resumed");
    co_await tl::ready();
    co_yield tl::Promise<int>::resolve(2);
    trace.add("end");
  };
  const tl::AsyncGenerator<int> generator = values();
  log_hops();
  for (const char* name : {"a", "b", "c", "d"}) ask(generator, name);
  expect_the_engines_answer();
}

TEST_P(Probe, AsyncGeneratorThatThrows) {
  const auto values = [&]() -> tl::AsyncGenerator<int> {
    try {
      co_yield tl::Promise<int>::reject(std::runtime_error(""));
    } catch (const std::runtime_error&) {
      trace.add("caught");
    }
    co_yield 1;
    throw std::runtime_error("");
  };
  const tl::AsyncGenerator<int> generator = values();
  log_hops();
  ask(generator, "a").then([&] { ask(generator, "b"), ask(generator, "c"), trace.add("asked"); });
  expect_the_engines_answer();
}

}  // namespace
