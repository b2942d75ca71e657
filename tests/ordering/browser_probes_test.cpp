// The probes that only Chromium answers.
#include "ordering/probe_fixture.hpp"

namespace {

class BrowserProbe : public ProbeFixture {};

INSTANTIATE_TEST_SUITE_P(, BrowserProbe, testing::Values(tl::Profile::browser), profile_name);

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

}  // namespace
