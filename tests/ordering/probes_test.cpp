// The twins of the programs in tools/probes.js. Each must log what the real engine did.
#include <nlohmann/json.hpp>

#include "support/fixtures.hpp"

namespace {

class ProbeFixture : public EachProfile {
 protected:
  void SetUp() override {
    const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
    const auto answers = nlohmann::json::parse(std::ifstream(ORDERING_CASES "/probes.json"));
    answer_ = answers.at(std::string(tl::to_string(GetParam()))).at(name.substr(0, name.find('/')));
  }

  void expect_the_engines_answer() {
    loop.run();
    EXPECT_EQ(trace.take(), answer_);
  }

  void micro(std::function<void()> job) { loop.queue_microtask(std::move(job)); }
  void fail() {
    micro(trace("microtask"));
    throw std::runtime_error("planted");
  }
  static tl::Promise<void> rejected(const char* reason) {
    return tl::Promise<void>::reject(std::runtime_error(reason));
  }

  void nest_timers(int depth, bool through_microtask) {
    loop.set_timeout([=, this] {
      trace.add(std::to_string(depth));
      const auto next = [=, this] { nest_timers(depth + 1, through_microtask); };
      if (depth < 8) through_microtask ? micro(next) : next();
    });
    loop.post(trace("task"));
  }

  void log_hops(int count = 1) {
    micro([=, this] {
      trace.add("m" + std::to_string(count));
      if (count < 12) log_hops(count + 1);
    });
  }
  tl::Promise<void> ask(const tl::AsyncGenerator<int>& generator, const std::string& name) {
    return generator.next().then(
        [=, this](std::optional<int> value) {
          trace.add(name + (value ? std::to_string(*value) : "-"));
        },
        trace(name + "!"));
  }

  int runs = 0;
  tl::CallbackId id;
  tl::EventTarget outer;
  tl::EventTarget middle{&outer};
  tl::EventTarget inner{&middle};

 private:
  std::string answer_;
};

class Probe : public ProbeFixture {};
class NodeProbe : public ProbeFixture {};
class Node20Probe : public ProbeFixture {};
class EventTargetProbe : public ProbeFixture {};
class BrowserProbe : public ProbeFixture {};

INSTANTIATE_TEST_SUITE_P(, Probe, testing::ValuesIn(all_profiles), profile_name);
INSTANTIATE_TEST_SUITE_P(, NodeProbe, testing::Values(tl::Profile::node, tl::Profile::node10),
                         profile_name);
INSTANTIATE_TEST_SUITE_P(, Node20Probe, testing::Values(tl::Profile::node), profile_name);
INSTANTIATE_TEST_SUITE_P(, EventTargetProbe,
                         testing::Values(tl::Profile::browser, tl::Profile::node), profile_name);
INSTANTIATE_TEST_SUITE_P(, BrowserProbe, testing::Values(tl::Profile::browser), profile_name);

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

TEST_P(BrowserProbe, APostedTaskSettlesAfterItsCheckpoint) {
  std::function<void(std::string, int)> hops = [&](const std::string& name, int count) {
    micro([&, name, count] {
      trace.add(name + std::to_string(count));
      if (count < 3) hops(name, count + 1);
    });
  };
  tl::post_task([&] { hops("a", 1); }).then(trace("then"));
  tl::post_task([&] {
    hops("b", 1), throw std::runtime_error("planted");
  }).catch_error(trace("caught"));
  tl::post_task([&]() -> tl::Promise<void> { co_return hops("c", 1); }).then(trace("adopted"));
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, ReportsShareATask) {
  loop.on_unhandled_rejection([&] {
    trace.add("unhandled" + std::to_string(++runs)), micro(trace("microtask"));
    loop.post(trace("urgent"), tl::Priority::user_blocking);
  });
  rejected("1"), rejected("2");
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AYieldComesFirstInItsPriority) {
  const auto post_two = [&](const char* name, tl::Priority priority) {
    const auto yield_twice = [this, name]() -> tl::Promise<void> {
      trace.add(name);
      loop.post(trace("urgent"), tl::Priority::user_blocking), loop.set_timeout(trace("timer"));
      co_await tl::scheduler_yield();
      trace.add("resumed");
      co_await tl::scheduler_yield();
      trace.add("again");
    };
    tl::post_task(yield_twice, priority), tl::post_task(trace("next"), priority);
  };
  post_two("background", tl::Priority::background);
  post_two("user-visible", tl::Priority::user_visible);
  post_two("user-blocking", tl::Priority::user_blocking);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AYieldInAnIdleCallback) {
  loop.request_idle_callback([&] {
    loop.post(trace("background"), tl::Priority::background), loop.post(trace("visible"));
    tl::scheduler_yield().then(trace("resumed"));
  });
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, DelayedTasksKeepTheirPriority) {
  tl::post_task(trace("visible"));
  tl::post_task(trace("background"), {.priority = tl::Priority::background, .delay = 5ms});
  tl::post_task(trace("later"), {.delay = 60ms});
  tl::post_task(trace("blocking"), {.priority = tl::Priority::user_blocking, .delay = 10ms});
  loop.advance(20ms);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AnOverdueFrameAgainstUrgentTasks) {
  loop.request_animation_frame([&] {
    loop.request_animation_frame(trace("frame"));
    loop.post([&] { loop.advance(40ms), loop.post(trace("urgent"), tl::Priority::user_blocking); },
              tl::Priority::user_blocking);
  });
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AFloodOfUrgentTasksLetsAFrameIn) {
  std::function<void()> work = [&] {
    loop.advance(2ms);
    if (++runs < 175) loop.post(work, tl::Priority::user_blocking);
  };
  loop.request_animation_frame([&] {
    loop.request_animation_frame(
        [&] { trace.add("frame-after-" + std::to_string((runs + 25) / 50 * 100)); });
    loop.post(work, tl::Priority::user_blocking);
  });
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, NestedTimersAreClamped) {
  nest_timers(1, false);
  expect_the_engines_answer();
  EXPECT_EQ(loop.now().time_since_epoch(), 8ms);
}

TEST_P(BrowserProbe, NestingPassesThroughMicrotasks) {
  nest_timers(1, true);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AZeroIntervalIsClamped) {
  id = loop.set_interval(
      [&] {
        trace.add(std::to_string(++runs));
        loop.post(trace("task"));
        if (runs == 8) loop.clear_interval(id);
      },
      0ms);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, Priorities) {
  using enum tl::Priority;
  tl::post_task(trace("background"), background);
  tl::post_task([&] { trace.add("visible1"), loop.post(trace("blocking3"), user_blocking); });
  loop.set_timeout(trace("timer"));
  loop.post(trace("visible2"), user_visible);
  loop.post([&] { trace.add("blocking1"), micro(trace("microtask")); }, user_blocking);
  tl::post_task(trace("blocking2"), user_blocking);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, PrioritiesAgainstADueTimer) {
  loop.set_timeout(trace("timer"), 5ms);
  loop.advance(20ms);
  loop.post(trace("background"), tl::Priority::background);
  loop.post(trace("visible"));
  loop.post(trace("blocking"), tl::Priority::user_blocking);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, AnimationFrames) {
  tl::TimePoint first;
  loop.request_animation_frame([&](tl::TimePoint time) {
    first = time;
    trace.add("a");
    micro(trace("microtask"));
    loop.cancel_animation_frame(id);
    loop.set_timeout(trace("timer"));
    loop.request_animation_frame(
        [&](tl::TimePoint next) { trace.add(next > first ? "next-frame" : "same-frame"); });
  });
  loop.request_animation_frame(
      [&](tl::TimePoint time) { trace.add(time == first ? "b-same-time" : "b-other-time"); });
  id = loop.request_animation_frame(trace("cancelled"));
  micro(trace("before"));
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, IdleCallbacks) {
  loop.request_idle_callback([&](tl::IdleDeadline deadline) {
    trace.add(!deadline.did_timeout && deadline.time_remaining() <= 50ms ? "idle1" : "wrong");
    micro(trace("microtask"));
    loop.request_idle_callback(trace("next-period"));
    loop.post(trace("task-between"));
  });
  loop.request_idle_callback(trace("idle2"));
  loop.cancel_idle_callback(loop.request_idle_callback(trace("cancelled")));
  loop.post(trace("background"), tl::Priority::background);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, IdleTimeout) {
  loop.request_idle_callback(
      [&](tl::IdleDeadline deadline) {
        ++runs;
        trace.add((deadline.did_timeout ? "true:" : "false:") +
                  std::to_string(deadline.time_remaining().count()));
      },
      {.timeout = 30ms});
  std::function<void()> work = [&] {
    loop.advance(2ms);
    if (runs == 0) loop.post(work);
  };
  loop.post(work);
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, CaptureAndBubble) {
  for (const auto& [name, node] : std::map<std::string, tl::EventTarget*>{
           {"outer", &outer}, {"middle", &middle}, {"inner", &inner}}) {
    for (const bool capture : {false, true}) {
      const auto listener = [&,
                             word = name + (capture ? "-capture" : "-bubble")](tl::Event& event) {
        trace.add(word + std::to_string(static_cast<int>(event.phase())));
      };
      node->add_event_listener("x", listener, {.capture = capture});
    }
  }
  inner.dispatch_event(tl::Event("x", {.bubbles = true}));
  trace.add("|");
  inner.dispatch_event(tl::Event("x"));
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, Stopping) {
  outer.add_event_listener("x", trace("outer"));
  inner.add_event_listener(
      "x", [&](tl::Event& event) { trace.add("stop"), event.stop_propagation(); }, {.once = true});
  inner.add_event_listener("x", trace("sibling"));
  middle.add_event_listener(
      "x", [&](tl::Event& event) { trace.add("stop-now"), event.stop_immediate_propagation(); });
  middle.add_event_listener("x", trace("skipped"));
  inner.add_event_listener(
      "y", [&](tl::Event& event) { trace.add("capture-stop"), event.stop_propagation(); },
      {.capture = true});
  inner.add_event_listener("y", trace("bubble-at-target"));
  for (const char* type : {"x", "x", "y"}) {
    inner.dispatch_event(tl::Event(type, {.bubbles = true}));
    trace.add("|");
  }
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, ListenersChangeDuringDispatch) {
  tl::ListenerId removed{};
  inner.add_event_listener(
      "x", [&] { trace.add("capture"), inner.add_event_listener("x", trace("added-by-capture")); },
      {.capture = true, .once = true});
  inner.add_event_listener("x",
                           [&] {
                             trace.add("first");
                             inner.remove_event_listener(removed);
                             inner.add_event_listener("x", trace("added-here"));
                             outer.add_event_listener("x", trace("added-above"));
                             inner.dispatch_event(tl::Event("x"));
                             trace.add("nested-done");
                           },
                           {.once = true});
  removed = inner.add_event_listener("x", trace("removed"));
  inner.dispatch_event(tl::Event("x", {.bubbles = true}));
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, PreventDefault) {
  inner.add_event_listener("x", [](const tl::Event& event) { event.prevent_default(); });
  for (const bool cancelable : {true, false})
    trace.add(inner.dispatch_event(tl::Event("x", {.cancelable = cancelable})) ? "true" : "false");
  expect_the_engines_answer();
}

TEST_P(BrowserProbe, ObserverRecords) {
  const auto show = [&](const char* name) {
    return [this, name](const tl::MutationRecords& records) {
      std::string text;
      for (const auto& record : records)
        text += "," + record.name + "=" + record.old_value.value_or("null");
      trace.add(name + (":" + text.substr(1)));
    };
  };
  tl::Attributes attributes;
  tl::MutationObserver a(show("a"));
  tl::MutationObserver b(show("b"));
  tl::MutationObserver c(show("c"));
  for (tl::MutationObserver* each : {&c, &b, &a}) each->observe(attributes);
  micro(trace("before"));
  attributes.set("x", "1");
  micro(trace("after"));
  attributes.set("x", "1");
  attributes.remove("x");
  attributes.remove("absent");
  show("taken")(b.take_records());
  c.disconnect();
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
