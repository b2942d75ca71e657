// Inside a host's own loop.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/descriptor.hpp"
#include "support/fixtures.hpp"
#include "support/system_calls.hpp"

namespace {

bool readable(int descriptor, tl::Duration patience = 0ms) {
  pollfd watched{descriptor, POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(patience / 1ms)) == 1;
}

/// A program that schedules at random from every queue, driven by `drive`.
std::string trace_of(tl::LoopOptions options, const std::function<bool(tl::Loop&)>& drive) {
  tl::Loop loop(options);
  tl::Io io(loop);
  Trace trace;
  int made = 0;
  std::function<void()> sow = [&] {
    for (int count = 0; count < 3 && made < 300; ++count) {
      const auto callback = [&, name = std::to_string(++made)] {
        trace.timed(loop, name + "@")();
        loop.advance(loop.random().below(3) * 400us);
        sow();
      };
      const auto delay = loop.random().below(4) * 1ms;
      const std::array<std::function<void()>, 11> ways{
          [&] { loop.post(callback); },
          [&] { loop.queue_microtask(callback); },
          [&] { loop.next_tick(callback); },
          [&] { loop.set_timeout(callback, delay); },
          [&] { loop.after(delay, callback); },
          [&] { loop.set_immediate(callback); },
          [&] { loop.request_animation_frame(callback); },
          [&] { loop.request_idle_callback(callback); },
          [&] { loop.queue_close(callback); },
          [&] { loop.post(callback, tl::Priority::background); },
          [&] { io.offload([] {}).then(callback); }};
      ways.at(loop.random().below(ways.size()))();
    }
  };
  sow();
  while (drive(loop)) {
  }
  return trace.take();
}

TEST(Slicing, NeverChangesTheOrder) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const tl::LoopOptions options{.profile = all_profiles.at(seed % 3),
                                  .clock = tl::Clock::simulated,
                                  .seed = seed,
                                  .phase_cap = seed % 5 == 0 ? 2 : tl::unlimited,
                                  .checkpoint_budget = seed % 4 == 0 ? 2 : tl::unlimited};
    const std::string whole =
        trace_of(options, [](tl::Loop& loop) { return loop.run().work_remains; });
    ASSERT_EQ(trace_of(options, [](tl::Loop& loop) { return loop.run_once().work_remains; }), whole)
        << seed;
    ASSERT_EQ(trace_of(options, [](tl::Loop& loop) { return loop.run_for(700us).work_remains; }),
              whole)
        << seed;
  }
}

TEST(Slicing, AStepSaysWhyItStopped) {
  using enum tl::StopReason;
  tl::Loop loop(simulated());
  for (int count = 0; count < 5; ++count) loop.post([&] { loop.advance(1ms); });
  const tl::TimerId timer = loop.after(1h, [] {});
  EXPECT_EQ(loop.next_deadline(), loop.now());
  EXPECT_EQ(loop.run_for(2ms).reason, budget_spent);
  EXPECT_EQ(loop.now().time_since_epoch(), 2ms);
  EXPECT_EQ(loop.run_once().reason, budget_spent);
  const tl::RunResult result = loop.run_for(1s, tl::WhenIdle::leave);
  EXPECT_TRUE(result.reason == idle && result.work_remains);
  EXPECT_EQ(loop.next_deadline(), tl::TimePoint(1h));
  loop.clear(timer);
  EXPECT_EQ(loop.next_deadline(), std::nullopt);
  EXPECT_EQ(loop.run_once().reason, finished);
}

TEST(Slicing, AStepWithNothingToDoMakesNoSystemCall) {
  if (sanitized) GTEST_SKIP() << "a sanitizer makes calls of its own";
  for (const tl::Profile profile : all_profiles) {
    EXPECT_TRUE(needs_no_system_call([&](const auto& forbid) {
      auto* loop = new tl::Loop({.profile = profile});
      static_cast<void>(new tl::Io(*loop));
      loop->after(1h, [] {});
      static_cast<void>(loop->descriptor());
      loop->run_once();
      forbid();
      for (int count = 0; count < 1000; ++count)
        loop->run_once(), loop->run_for(1ms, tl::WhenIdle::leave);
    }));
  }
  EXPECT_FALSE(needs_no_system_call([](const auto& forbid) { forbid(), getppid(); }));
}

TEST(Descriptor, IsReadableExactlyWhenAStepHasWork) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    tl::Io io(loop);
    const int descriptor = loop.descriptor();
    bool ran = false;
    const auto run = [&] { ran = true; };
    const auto deferred = tl::with_resolvers();
    deferred.promise.then(run);
    const std::array<std::function<void()>, 8> ways{
        [&] { loop.set_timeout(run, 10ms); },
        [&] { loop.post(run); },
        [&] { loop.queue_microtask(run); },
        [&] { deferred.resolver.resolve(); },
        [&] { std::jthread([&, sender = loop.weak_sender()] { sender.post(run); }); },
        [&] { io.offload([] {}).then(run); },
        [&] { loop.request_animation_frame(run); },
        [&] { loop.request_idle_callback(run); }};
    for (const auto& make_work : ways) {
      EXPECT_FALSE(readable(descriptor));
      make_work();
      for (ran = false; !ran; loop.run_once())
        ASSERT_TRUE(readable(descriptor, 10s)) << &make_work - ways.data();
      for (int steps = 0; steps < 3 && readable(descriptor, 2ms); ++steps) loop.run_once();
    }
  }
}

TEST(RealTime, AReservedTryPostAllocatesNothing) {
  tl::Loop loop;
  int accepted = 0;
  int ran = 0;
  std::latch filled(1);
  const std::jthread audio([&, sender = loop.sender()] {
    sender.reserve(1000);
    const counters::FailingAllocations none;
    const auto post = [&] {
      return sender.try_post([&ran] { ++ran; }) == tl::PostResult::accepted;
    };
    while (post()) ++accepted;
    filled.count_down();
    for (int more = 0; more < 100'000;)
      post() ? static_cast<void>(++more) : std::this_thread::yield();
  });
  filled.wait();
  loop.run();
  EXPECT_GE(accepted, 1000);
  EXPECT_EQ(ran, accepted + 100'000);
}

TEST(RealTime, AnotherThreadSettlesAPromise) {
  tl::RemoteResolver<int> late;
  {
    tl::Loop loop;
    auto value = tl::with_remote_resolver<std::unique_ptr<int>>();
    auto failure = tl::with_remote_resolver();
    const std::jthread other([first = value.resolver, second = failure.resolver] {
      first.resolve(std::make_unique<int>(1));
      first.resolve(std::make_unique<int>(2));
      second.reject(std::runtime_error("boom"));
    });
    EXPECT_EQ(error_of([&] { loop.run_until(failure.promise); }), "boom");
    EXPECT_EQ(*loop.run_until(value.promise), 1);

    late = tl::with_remote_resolver<int>().resolver;
  }
  late.resolve(1);
}

FOR_EACH_PROFILE(WatchTest);

TEST_P(WatchTest, RunsAsIoForAsLongAsTheDescriptorIsReady) {
  const int counter = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);
  tl::Watch watch;
  watch = loop.watch(counter, tl::Interest::read, [&](tl::Readiness ready) {
    trace.add(std::string(tl::to_string(loop.current_source())) +
              (ready.readable ? ":read" : ":write"));
    eventfd_t value = 0;
    if (ready.writable) watch.stop();
    if (ready.readable) eventfd_read(counter, &value);
  });
  EXPECT_THAT(error_of([&] { static_cast<void>(loop.watch(counter, tl::Interest::read, [] {})); }),
              HasSubstr("has a watch already"));
  EXPECT_THROW(static_cast<void>(loop.watch(-1, tl::Interest::read, [] {})), std::system_error);
  loop.after(1s, [&] { watch.set_interest(tl::Interest::write); });
  loop.run();
  EXPECT_EQ(trace.take(), "io:read io:read io:write");
  close(counter);
}

TEST_P(WatchTest, ARegularFileIsAlwaysReady) {
  const TemporaryFolder folder;
  const int file = open(folder.file("file", "").c_str(), O_RDONLY);
  int calls = 0;
  tl::Watch watch;
  watch = loop.watch(file, tl::Interest::read, [&] {
    if (++calls == 3) watch.stop();
  });
  loop.run();
  EXPECT_EQ(calls, 3);
  close(file);
}

TEST_P(WatchTest, ARegularFileDoesNotStarveAnotherDescriptor) {
  const TemporaryFolder folder;
  const tl::detail::Descriptor file(open(folder.file("file", "").c_str(), O_RDONLY));
  const tl::detail::Descriptor event(eventfd(0, 0));
  int calls = 0;
  const tl::Watch busy = loop.watch(file.get(), tl::Interest::read, [&] {
    if (++calls == 10) eventfd_write(event.get(), 1);
    if (calls == 1000) loop.stop();
  });
  const tl::Watch other = loop.watch(event.get(), tl::Interest::read, [&] { loop.stop(); });
  loop.run();
  EXPECT_LT(calls, 20);
}

TEST_P(WatchTest, NoStaleEventReachesTheNextOwnerOfANumber) {
  for (const bool stopped_first : {true, false}) {
    const std::array descriptors{eventfd(1, 0), eventfd(1, 0)};
    std::array<tl::Watch, 3> watches;
    const auto replace = [&](std::size_t other) {
      watches.at(1 - other).stop();
      if (stopped_first) watches.at(other).stop();
      close(descriptors.at(other));
      ASSERT_EQ(eventfd(0, 0), descriptors.at(other));
      watches[2] = loop.watch(descriptors.at(other), tl::Interest::read,
                              [&] { trace.timed(loop, "new")(), watches[2].stop(); });
      watches.at(other).stop();
      loop.after(1s, [&, other] { eventfd_write(descriptors.at(other), 1); });
    };
    watches[0] = loop.watch(descriptors[0], tl::Interest::read, [&] { replace(1); });
    watches[1] = loop.watch(descriptors[1], tl::Interest::read, [&] { replace(0); });
    loop.run();
    for (const int descriptor : descriptors) close(descriptor);
  }
  EXPECT_EQ(trace.take(), "new1000 new2000");
}

TEST(Slicing, ASliceEndsThoughABudgetedChainNeverDoes) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile, .checkpoint_budget = 10});
    std::function<void()> link = [&] { loop.queue_microtask(link); };
    link();
    EXPECT_TRUE(loop.run_once().work_remains);
    EXPECT_TRUE(loop.run_for(1ms).work_remains);
  }
}

TEST(Descriptor, WakesTheHostForAnUnreferencedHeartbeatAndIsQuietInBetween) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    int beats = 0;
    const tl::TimerId heartbeat = loop.every(2ms, [&] { ++beats; });
    loop.unref(heartbeat);
    loop.unref(loop.on_idle_phase([] {}));
    loop.cancel_idle_callback(loop.request_idle_callback([] {}));
    const int descriptor = loop.descriptor();
    int steps = 0;
    for (; beats < 5 && steps < 30 && readable(descriptor, 5s); ++steps) loop.run_once();
    EXPECT_EQ(beats, 5);
    EXPECT_FALSE(loop.run_once().work_remains);
    EXPECT_NE(loop.next_deadline(), std::nullopt);
    loop.clear(heartbeat);
    loop.run_once();
    EXPECT_FALSE(readable(descriptor, 5ms));
    EXPECT_EQ(loop.next_deadline(), std::nullopt);
  }
}

TEST(Descriptor, WakesTheHostToFreeWhatABurstLeft) {
  if (sanitized) GTEST_SKIP() << "the loop's heap is bypassed";
  tl::Loop loop;
  const tl::Sender alive = loop.sender();
  const int descriptor = loop.descriptor();
  const std::int64_t before = counters::live_bytes();
  for (int index = 0; index < 200'000; ++index) tl::yield().then([] {});
  const std::int64_t peak = counters::live_bytes() - before;
  while (counters::live_bytes() - before > peak / 5 && readable(descriptor, 5s)) loop.run_once();
  EXPECT_LE(counters::live_bytes() - before, peak / 5);
}

FOR_EACH_PROFILE(HostSteps);

TEST_P(HostSteps, RunUnreferencedWorkThatIsDueWhichRunDoesNot) {
  loop.unref(loop.every(10ms, trace("beat")));
  EXPECT_EQ(loop.run_for(1s).reason, tl::StopReason::finished);
  loop.advance(10ms);
  loop.run();
  EXPECT_EQ(trace.take(), "");
  loop.run_once();
  EXPECT_EQ(trace.take(), "beat");
  loop.advance(10ms);
  loop.unref(loop.after(0ms, trace("timer")));
  loop.run_for(1s);
  EXPECT_EQ(trace.take(), "beat timer");
  loop.unref(loop.set_immediate(trace("immediate")));
  loop.run_once();
  EXPECT_EQ(trace.take(), "immediate");
}

TEST_P(HostSteps, ANestedOneDoesNothingAndSaysSo) {
  const int descriptor = loop.descriptor();
  loop.post([&] {
    loop.post(trace("task"));
    loop.queue_microtask(trace("microtask"));
    EXPECT_EQ(loop.run_once().reason, tl::StopReason::nested);
    EXPECT_EQ(loop.run_for(1s).reason, tl::StopReason::nested);
    loop.checkpoint();
    EXPECT_EQ(loop.next_deadline(), std::nullopt);
    EXPECT_THROW(loop.run(), std::logic_error);
    trace.add("returned");
  });
  while (readable(descriptor, 0ms) && loop.run_once().work_remains) {
  }
  EXPECT_EQ(trace.take(), "returned microtask task");
}

TEST_P(HostSteps, ACheckpointRunsMicrotasksAndNoTask) {
  loop.post(trace("task"));
  tl::Promise<void>::resolve().then(trace("handler"));
  loop.stop();
  loop.checkpoint();
  EXPECT_EQ(trace.take(), "handler");
  EXPECT_EQ(loop.run().reason, tl::StopReason::stopped);
}

TEST_P(HostSteps, AVsyncDuringAFrameBeginsTheNext) {
  loop.request_animation_frame([&] {
    loop.request_animation_frame(trace("second"));
    loop.begin_frame(tl::TimePoint(2ms));
  });
  loop.begin_frame(tl::TimePoint(1ms));
  loop.run_once();
  EXPECT_EQ(trace.take(), "second");
}

TEST_P(HostSteps, AShutdownDuringAFrameForgetsTheVsyncThatCameInIt) {
  loop.request_animation_frame([&] {
    loop.begin_frame(tl::TimePoint(2ms));
    throw std::runtime_error("leaves the frame under way");
  });
  EXPECT_THROW(loop.begin_frame(tl::TimePoint(1ms)), std::runtime_error);
  loop.shutdown({.mode = tl::ShutdownMode::discard});
  loop.request_animation_frame([&] { loop.request_animation_frame(trace("needs a vsync")); });
  loop.begin_frame(tl::TimePoint(3ms));
  loop.run_once();
  EXPECT_EQ(trace.take(), "");
}

TEST_P(HostSteps, TheHostsVsyncTakesOverTheFrames) {
  std::function<void(tl::TimePoint)> draw = [&](tl::TimePoint time) {
    trace.add(std::to_string(time.time_since_epoch() / 1ms));
    loop.queue_microtask(trace("microtask"));
    loop.request_animation_frame(draw);
  };
  loop.request_animation_frame(draw);
  loop.begin_frame(tl::TimePoint(7ms));
  EXPECT_EQ(trace.take(), "7 microtask");
  loop.after(100ms, [&] { loop.begin_frame(tl::TimePoint(99ms)), trace.add("vsync"); });
  loop.run_for(1s);
  EXPECT_EQ(trace.take(), "vsync 99 microtask");
  loop.set_frame_rate(10);
  loop.run_for(150ms);
  EXPECT_EQ(trace.take(), "1100 microtask");
}

TEST(Hosting, APrepareHookThatTheHostAddsMakesTheDescriptorReadable) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    pollfd watched{loop.descriptor(), POLLIN, 0};
    int calls = 0;
    loop.on_prepare([&] { ++calls; });
    EXPECT_EQ(poll(&watched, 1, 0), 1);
    loop.run_for(1min, tl::WhenIdle::leave);
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(poll(&watched, 1, 0), 0);
  }
}

}  // namespace
