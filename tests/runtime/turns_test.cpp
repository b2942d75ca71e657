// The parts of each turn that no engine can be asked about.
#include <sys/eventfd.h>

#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(TurnTest);

TEST(Turns, NodeRunsItsPhasesInOrder) {
  tl::Loop loop(simulated(tl::Profile::node));
  tl::Io io(loop);
  Trace trace;
  loop.queue_close(trace("close"));
  loop.set_immediate(trace("check"));
  loop.post(trace("poll"));
  loop.unref(loop.on_prepare(trace("prepare")));
  loop.unref(loop.on_idle_phase(trace("idle")));
  io.read_file("").catch_error(
      [&] { trace.add(std::string(tl::to_string(loop.current_source()))); });
  loop.set_timeout(trace("timers"));
  loop.advance(1ms);
  loop.run();
  EXPECT_EQ(trace.take(), "timers pending idle prepare poll check close");
}

TEST_P(TurnTest, APrepareHookRunsBeforeEachWaitAndAnIdleHookForbidsIt) {
  int prepared = 0;
  const tl::CallbackId hook = loop.on_prepare([&] { ++prepared; });
  loop.after(1s, [&] { loop.clear(hook); });
  loop.run();
  EXPECT_EQ(prepared, 1);

  int spins = 0;
  tl::CallbackId idle;
  idle = loop.on_idle_phase([&] { return ++spins == 100 && loop.clear(idle); });
  loop.after(1s, [&] { EXPECT_EQ(spins, 100); });
  loop.run();
}

TEST_P(TurnTest, NoUnreferencedCallbackKeepsTheLoopGoingAndEachRunsIfItDoes) {
  const std::array<std::function<tl::CallbackId()>, 5> ways{
      [&] { return loop.set_immediate(trace("ran")); },
      [&] { return loop.set_timeout(trace("ran")); },
      [&] { return loop.request_animation_frame(trace("ran")); },
      [&] { return loop.request_idle_callback(trace("ran")); },
      [&] { return loop.request_idle_callback(trace("ran"), {.timeout = 1ms}); }};
  for (const auto& way : ways) {
    const tl::CallbackId id = way();
    EXPECT_EQ(loop.keeping_alive().size(), 1);
    loop.unref(id);
    EXPECT_THAT(loop.keeping_alive(), IsEmpty());
    EXPECT_FALSE(loop.run().work_remains);
    EXPECT_EQ(trace.take(), "") << &way - ways.data();
    loop.run_until(tl::sleep_for(1s));
    EXPECT_EQ(trace.take(), "ran");
  }
}

TEST_P(TurnTest, APostHasOnePlaceAmongDueTimersWhetherOrNotItCameThroughASender) {
  std::array<std::string, 2> traces;
  for (std::string& each : traces) {
    loop.set_timeout(trace("timer"), 1ms);
    &each == traces.data() ? loop.post(trace("a")) : loop.weak_sender().post(trace("a"));
    loop.post(trace("b"));
    loop.advance(2ms);
    loop.run();
    each = trace.take();
  }
  EXPECT_EQ(traces[0], traces[1]);
}

TEST_P(TurnTest, NoSourceStarvesAnother) {
  int rounds = 0;
  std::function<void()> post = [&] {
    loop.advance(1ms), ++rounds < 5000 ? loop.post(post) : tl::PostResult::closed;
  };
  std::function<void()> input = [&] {
    rounds < 5000 ? loop.post_input(input) : tl::PostResult::closed;
  };
  for (int count = 0; count < 30; ++count) post();
  input();
  // Node takes 1,000 messages in a turn.
  const int in_time = GetParam() == tl::Profile::browser ? 200 : 1200;
  const auto seen_in_time = [&] { trace.add(rounds < in_time ? "seen" : "starved"); };
  loop.set_timeout(seen_in_time, 5ms);
  loop.request_animation_frame(seen_in_time);
  loop.queue_close(seen_in_time);
  loop.run();
  EXPECT_EQ(trace.take(), "seen seen seen");
}

TEST_P(TurnTest, SlowIntervalsDoNotStarveARead) {
  tl::Io io(loop);
  for (int count = 0; count < 2; ++count) loop.set_interval([&] { loop.advance(10ms); }, 5ms);
  loop.advance(5ms);
  EXPECT_FALSE(loop.run_until(io.read_file("/proc/self/comm")).empty());
}

TEST_P(TurnTest, NativeTimersKeepTheirGridAndTheirOrderAfterAStall) {
  for (const tl::Missed missed : {tl::Missed::skip, tl::Missed::catch_up}) {
    const tl::TimePoint start = loop.now();
    const tl::TimerId id =
        loop.every(20ms, [&] { trace.add(std::to_string((loop.now() - start) / 1ms)); }, missed);
    loop.advance(110ms);
    loop.run_for(15ms);
    loop.clear(id);
    EXPECT_EQ(trace.take(), missed == tl::Missed::skip ? "110 120" : "110 110 110 110 110 120");
  }
  loop.after(200ms, trace("A"));
  loop.advance(150ms);
  loop.after(100ms, trace("B"));
  loop.after(200ms, trace("C"));
  loop.advance(250ms);
  loop.run();
  EXPECT_EQ(trace.take(), "A B C");
}

TEST_P(TurnTest, TheRenderHookEndsEachFrameAndAsksForNone) {
  loop.set_frame_rate(100);
  loop.on_render(trace.timed(loop, "render"));
  loop.request_animation_frame([&] {
    loop.queue_microtask(trace("microtask"));
    loop.request_render();
    loop.request_render();
  });
  loop.after(50ms, [&] { loop.cancel_animation_frame(loop.request_animation_frame([] {})); });
  loop.after(1s, [] {});
  loop.run();
  EXPECT_EQ(trace.take(), "microtask render10 render20");
  EXPECT_THAT(error_of([&] { loop.set_frame_rate(0); }), HasSubstr("frame rate"));
}

TEST_P(TurnTest, AnIdlePeriodEndsAtTheNextTimer) {
  loop.after(20ms, [] {});
  std::function<void(tl::IdleDeadline)> again = [&](tl::IdleDeadline deadline) {
    trace.add(std::to_string(deadline.time_remaining() / 1ms));
    if (loop.now().time_since_epoch() < 70ms) loop.request_idle_callback(again);
  };
  loop.request_idle_callback(again, {.timeout = 1h});
  loop.run();
  EXPECT_EQ(trace.take(), "20 50 50");
}

TEST_P(TurnTest, AListenersExceptionLeavesRunAndTheDispatchGoesOn) {
  tl::EventTarget target;
  target.add_event_listener("x", [] { throw std::runtime_error("boom"); });
  target.add_event_listener("x", trace("second"));
  target.dispatch_event(tl::Event("x"));
  EXPECT_EQ(trace.take(), "second");
  EXPECT_EQ(error_of([&] { loop.run(); }), "boom");

  target.queue_event(tl::Event("x"));
  loop.post_input(trace("task"));
  EXPECT_EQ(error_of([&] { loop.run(); }), "boom");
  loop.run();
  EXPECT_EQ(trace.take(), "second task");
}

TEST_P(TurnTest, ATargetMayGoDuringItsDispatch) {
  tl::EventTarget parent;
  auto child = std::make_unique<tl::EventTarget>(&parent);
  EXPECT_THROW(parent.set_parent(child.get()), std::invalid_argument);
  child->add_event_listener("x", [&] { child.reset(); });
  child->add_event_listener("x", trace("never"));
  parent.add_event_listener("x", [&](tl::Event& event) -> tl::Promise<void> {
    co_await tl::sleep_for(1ms);
    trace.add(event.target() == nullptr ? std::any_cast<std::string>(event.detail()) : "dangling");
  });
  child->queue_event(tl::Event("x", {.bubbles = true}, std::string("detail")));
  loop.run();
  EXPECT_EQ(trace.take(), "detail");
}

TEST_P(TurnTest, AnObserversExceptionDoesNotLoseTheOthersRecords) {
  tl::Attributes attributes;
  tl::MutationObserver first([] { throw std::runtime_error("boom"); });
  tl::MutationObserver second(trace("second"));
  first.observe(attributes);
  second.observe(attributes);
  attributes.set("x", "1");
  loop.queue_microtask(trace("microtask"));
  EXPECT_EQ(error_of([&] { loop.run(); }), "boom");
  loop.run();
  EXPECT_EQ(trace.take(), "second microtask");
}

TEST(Turns, ACheckpointBudgetLetsATimerThroughEndlessChains) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile, .clock = tl::Clock::simulated, .checkpoint_budget = 100});
    bool fired = false;
    int microtasks = 0;
    std::function<void()> microtask = [&] {
      ++microtasks;
      if (!fired) loop.queue_microtask(microtask);
    };
    std::function<void()> tick = [&] {
      loop.advance(1us);
      if (!fired) loop.next_tick(tick);
    };
    microtask();
    tick();
    loop.set_timeout([&] { fired = microtasks > 1000; }, 5ms);
    loop.run();
    EXPECT_TRUE(fired);
  }
}

TEST(Turns, APhaseCapCountsOnlyUrgentTasksThatRunInARow) {
  tl::Loop loop({.phase_cap = 2});
  Trace trace;
  std::function<void(int)> round = [&](int left) {
    loop.post([&, left] {
      trace.add("post");
      if (left > 1) round(left - 1);
    });
    loop.post(trace("urgent"), tl::Priority::user_blocking);
  };
  round(3);
  loop.run();
  EXPECT_EQ(trace.take(), "urgent post urgent post urgent post");
}

TEST(Turns, APhaseCapLeavesTheRestForTheNextTurn) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile, .clock = tl::Clock::simulated, .phase_cap = 2});
    Trace trace;
    loop.set_timeout([&] { loop.post(trace("posted")); }, 5ms);
    for (const char* name : {"b", "c", "d"}) loop.set_timeout(trace(name), 5ms);
    loop.run();
    EXPECT_EQ(trace.take(), "b posted c d");
  }
}

// Most turns of this chain are too quick to poll in.
TEST(NodePoll, ADescriptorThatACallbackMakesReadyIsSeenInTheVeryNextTurn) {
  tl::Loop loop({.profile = tl::Profile::node});
  const tl::detail::Descriptor event(eventfd(0, EFD_NONBLOCK));
  eventfd_t unread = 0;
  int overtaken = 0;
  tl::Watch watch = loop.watch(event.get(), tl::Interest::read, [&] {
    eventfd_read(event.get(), &unread);
    unread = 0;
  });
  watch.unref();
  int left = 200'000;
  std::function<void()> link = [&] {
    overtaken += static_cast<int>(unread);
    if (--left % 10 == 1) eventfd_write(event.get(), unread = 1);
    if (left > 0) loop.set_immediate([&] { link(); });
  };
  link();
  loop.run();
  EXPECT_EQ(overtaken, 0);
}

TEST(Rotation, KeepsItsPlaceWhileABackgroundTaskRuns) {
  tl::Loop loop(simulated(tl::Profile::browser));
  Trace trace;
  const auto background = [&] {
    loop.post_input(trace("input"));
    loop.post(trace("posted"));
  };
  loop.post_input([&] { loop.post(background, tl::Priority::background); });
  loop.run();
  EXPECT_EQ(trace.take(), "posted input");
}

}  // namespace
