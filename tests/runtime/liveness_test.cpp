// Nothing waits for good: not a timer behind slow tasks, a producer, a hook or an exit.
#include <sys/eventfd.h>

#include <atomic>
#include <future>

#include "support/fixtures.hpp"

namespace {

TEST(Liveness, ATimerOrADescriptorWaitsForOneSlowTaskHoweverQuickTheOnesBefore) {
  counters::VirtualSteadyClock clock(1ms);
  for (const bool by_timer : {true, false}) {
    tl::Loop loop;
    const tl::detail::Descriptor event(eventfd(0, 0));
    int tasks = 0;
    tl::Watch watch;
    if (by_timer) loop.after(4ms, [&] { loop.stop(); });
    if (!by_timer) watch = loop.watch(event.get(), tl::Interest::read, [&] { loop.stop(); });
    std::function<void()> step = [&] {
      if (++tasks > 500) eventfd_write(event.get(), 1);
      clock.advance(tasks > 500 ? 5ms : 0ms);
      loop.post([&] { step(); });
    };
    step();
    loop.run();
    // A timer that falls due lets the task that is posted already go first.
    EXPECT_EQ(tasks, by_timer ? 502 : 501);
  }
}

TEST(Liveness, AProducerLosesNothingAndCanBeJoinedHoweverTheLastRunEnded) {
  tl::Loop loop({.inbox_capacity = 100});
  const std::array<std::function<void()>, 5> endings{
      [] {}, [&] { loop.run_until(tl::yield()); }, [&] { loop.run_for(0ms); },
      [&] {
        error_of([&] {
          loop.run_until(
              tl::Promise<int>::reject(1.0).catch_error([] { throw std::runtime_error("x"); }));
        });
      },
      [&] {
        loop.post([] { throw std::runtime_error("boom"); });
        EXPECT_EQ(error_of([&] { loop.run(); }), "boom");
      }};
  for (const auto& end_a_run : endings) {
    end_a_run();
    int ran = 0;
    std::jthread([&, sender = loop.weak_sender()] {
      for (int count = 0; count < 5000; ++count) sender.post([&] { ++ran; });
    }).join();
    loop.run();
    EXPECT_EQ(ran, 5000) << &end_a_run - endings.data();
  }
}

TEST(Liveness, ACallbackCanJoinAProducerThatHasFilledTheInbox) {
  tl::Loop loop({.inbox_capacity = 10});
  int ran = 0;
  loop.post([&] {
    std::jthread([&, sender = loop.sender()] {
      for (int count = 0; count < 1000; ++count) sender.post([&] { ++ran; });
    }).join();
  });
  loop.run();
  EXPECT_EQ(ran, 1000);
}

TEST(Liveness, AnEndlessProducerCannotFillMemoryWhileTheLoopIsAway) {
  tl::Loop loop({.inbox_capacity = 10});
  std::atomic<long> posted = 0;
  const tl::TimePoint start = loop.now();
  const std::jthread producer([&, sender = loop.sender()] {
    while (sender.post([] {}) == tl::PostResult::accepted) ++posted;
  });
  std::this_thread::sleep_for(500ms);
  loop.close();
  const auto waits = static_cast<std::uint64_t>((loop.now() - start) / 100ms);
  EXPECT_LE(posted, 20 + 131'072 * static_cast<long>(std::bit_width(waits)));
}

TEST(Liveness, ADroppedRemoteResolverRejectsUnlessNobodyWaits) {
  tl::Loop loop;
  static_cast<void>(tl::with_remote_resolver<int>());
  auto reply = tl::with_remote_resolver<int>();
  const std::string place = here(-1);
  std::jthread([resolver = std::move(reply.resolver)] {}).join();
  try {
    loop.run_until(reply.promise);
    ADD_FAILURE();
  } catch (const std::future_error& error) {
    EXPECT_EQ(error.code(), std::future_errc::broken_promise);
    EXPECT_THAT(error.what(), HasSubstr(place));
  }
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST(Liveness, AReportHookMayClearTheNextTimerOrDestroyItsMonitor) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop(simulated(profile));
    Trace trace;
    std::vector<tl::TimerId> timers;
    std::unique_ptr<tl::Monitor> monitor;
    const auto shed_load = [&, thread = std::this_thread::get_id()](const tl::Report& report) {
      if (!report.victim || thread != std::this_thread::get_id()) return;
      for (const tl::TimerId id : timers) trace.add(loop.clear(id) ? "cleared" : "");
      monitor.reset();
      trace.add("hook");
    };
    monitor = std::make_unique<tl::Monitor>(loop, tl::MonitorOptions{.on_report = shed_load});
    for (int delay = 1; delay < 5; ++delay) timers.push_back(loop.after(delay * 1ms, trace("ran")));
    loop.advance(100ms);
    loop.run();
    EXPECT_THAT(trace.take(), AllOf(HasSubstr("cleared"), testing::EndsWith("hook")));
  }
}

TEST(Liveness, TheWatchdogsHookMayWaitForTheLoop) {
  tl::Loop loop({.inbox_capacity = 1});
  std::latch in_hook(1);
  std::atomic<bool> has_waited = false;
  std::atomic<bool> heard_of_the_victim = false;
  // A busy machine adds stalls of its own, so the order of the reports says nothing.
  const auto forward = [&, sender = loop.weak_sender()](const tl::Report& report) {
    if (has_waited && report.victim) heard_of_the_victim = true;
    if (!report.ongoing || has_waited.exchange(true)) return;
    std::promise<void> logged;
    sender.post([&] { loop.after(20ms, [&] { logged.set_value(); }); });
    in_hook.count_down();
    logged.get_future().wait();
  };
  const tl::Monitor monitor(loop, {.threshold = 5ms, .on_report = forward});
  loop.post([&] {
    loop.weak_sender().post([] {});
    std::this_thread::sleep_for(10ms);
    in_hook.wait();
  });
  loop.run();
  for (int waited = 0; waited < 10'000 && !heard_of_the_victim; ++waited)
    loop.run_until(tl::sleep_for(1ms));
  EXPECT_TRUE(heard_of_the_victim);
}

/// Every kind of object that belongs to a loop, in use and destroyed only by `exit`.
void exit_from(const std::string& place) {
  static tl::Loop loop;
  static tl::Io io(loop);
  static const tl::Monitor monitor(loop, {.on_report = [](const auto&) {}});
  static tl::Scope scope;
  static const tl::SimulatedNetwork network(io);
  static const tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
  static const tl::Watch watch = loop.watch(eventfd(0, 0), tl::Interest::read, [] {});
  static const tl::Deferred<void> never = tl::with_resolvers();
  static const auto accepting = listener.accept();
  never.promise.then([] {});
  scope.spawn([]() -> tl::Promise<void> {
    while (true) co_await tl::yield();
  });
  const auto leave = [] { std::exit(7); };  // NOLINT(concurrency-mt-unsafe)
  if (place == "callback") loop.post(leave);
  if (place == "scope") scope.spawn([=] { return tl::yield().then(leave); });
  if (place == "job") loop.post([=] { io.offload(leave); });
  if (place == "thread") loop.post([=] { std::thread(leave).detach(); });
  loop.run();
}

TEST(Liveness, ExitIsCleanFromAnyThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const std::string place : {"callback", "scope", "job", "thread"})
    EXPECT_EXIT(exit_from(place), testing::ExitedWithCode(7), "^$") << place;
}

TEST(Liveness, DestroyingARunningLoopOtherwiseStillAborts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto misuse = [] {
    auto* loop = new tl::Loop;
    loop->post([=] { delete loop; });
    loop->run();
  };
  EXPECT_DEATH(misuse(), "a Loop was destroyed while running");
}

}  // namespace
