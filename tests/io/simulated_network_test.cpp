#include <numeric>

#include "support/fixtures.hpp"

namespace {

class Simulated : public testing::Test {
 protected:
  Simulated() {
    network.serve("b", [](std::string request) { return request; });
  }

  void set_link(const tl::LinkOptions& link) {
    network.set_link("a", "b", link, tl::Direction::one_way);
  }

  /// The times of many fetches, in milliseconds, in order.
  std::vector<double> latencies(tl::Latency latency) {
    set_link({.latency = latency});
    std::vector<double> times;
    for (int count = 0; count < 20'000; ++count) {
      network.fetch("a", "b", "", {.timeout = 1h}).then([&, start = loop.now()] {
        times.push_back(tl::Milliseconds(loop.now() - start).count());
      });
    }
    loop.run();
    return times;
  }

  std::pair<tl::Stream, tl::Stream> connect() {
    const tl::Listener listener = b.listen("b", 0);
    const auto [near, far] =
        loop.run_until(tl::all(a.connect("b", listener.address().port), listener.accept()));
    return {near, far};
  }

  std::error_code error_of_fetch() { return failure_of(loop, network.fetch("a", "b", "x")).code(); }

  Trace trace;
  tl::Loop loop{simulated()};
  tl::Io io{loop};
  tl::SimulatedNetwork network{io, {.link = {.latency = tl::Latency::fixed(0ms)}}};
  tl::Network& a = network.add_host("a");
  tl::Network& b = network.add_host("b");
};

TEST_F(Simulated, LatenciesAgreeWithTheirSettings) {
  EXPECT_THAT(latencies(tl::Latency::fixed(7ms)), testing::Each(7.0));

  const auto uniform = latencies(tl::Latency::uniform(10ms, 20ms));
  EXPECT_NEAR(uniform.front(), 10, 0.01);
  EXPECT_NEAR(uniform[5'000], 12.5, 0.15);
  EXPECT_NEAR(uniform.back(), 20, 0.01);

  const auto normal = latencies(tl::Latency::normal(50ms, 5ms));
  EXPECT_NEAR(normal[10'000], 50, 0.2);
  EXPECT_NEAR(normal[16'827], 55, 0.3);
  EXPECT_NEAR(normal[19'545], 60, 0.4);

  const auto tailed = latencies(tl::Latency::long_tailed(10ms, 12ms));
  EXPECT_GE(tailed.front(), 10);
  EXPECT_NEAR(tailed[10'000], 12, 0.1);
  EXPECT_NEAR(tailed[19'800], 53.5, 5);
}

TEST_F(Simulated, LossAgreesWithItsSettingAndFetchesOvertakeEachOther) {
  set_link({.loss = 0.2});
  std::vector<int> arrived;
  for (int index = 0; index < 20'000; ++index)
    network.fetch("a", "b", "").then([&, index] { arrived.push_back(index); }, [] {});
  loop.run();
  EXPECT_NEAR(static_cast<double>(arrived.size()), 16'000, 200);
  EXPECT_FALSE(std::ranges::is_sorted(arrived));
}

TEST_F(Simulated, BandwidthAgreesWithItsSetting) {
  set_link({.latency = tl::Latency::fixed(1ms), .bytes_per_second = 1e6});
  const auto [near, far] = connect();
  const tl::TimePoint start = loop.now();
  near.write(std::string(2'000'000, 'x'));
  near.end();
  EXPECT_EQ(loop.run_until(read_all(far)).size(), 2'000'000);
  EXPECT_NEAR(tl::Milliseconds(loop.now() - start).count(), 2001, 2);
}

TEST_F(Simulated, AStreamTurnsLossIntoDelayAndSplitsReads) {
  const auto [near, far] = connect();
  network.set_link("a", "b", {.loss = 0.2});
  std::string text;
  for (int number = 0; number < 50'000; ++number) text += std::to_string(number);
  near.write(text);
  near.end();
  std::string received;
  bool odd = false;
  for (std::string part = "?"; !part.empty(); received += part) {
    part = loop.run_until(far.read(1000));
    odd = odd || part.size() % 2 == 1;
  }
  EXPECT_TRUE(received == text);
  EXPECT_TRUE(odd);
  EXPECT_GT(loop.now().time_since_epoch(), 200ms);
}

TEST_F(Simulated, AOneWayPartitionLosesOnlyTheReplies) {
  network.serve("b", [&](const std::string& request) -> tl::Promise<std::string> {
    co_await tl::sleep_for(1ms);
    trace.add(request);
    co_return request;
  });
  network.partition("b", "a", tl::Direction::one_way);
  EXPECT_EQ(error_of_fetch(), std::errc::timed_out);
  EXPECT_EQ(trace.take(), "x");
  network.heal("a", "b");
  EXPECT_EQ(loop.run_until(network.fetch("a", "b", "y")), "y");
}

TEST_F(Simulated, AStreamOutlivesAShortPartitionButNotALongOne) {
  const auto [near, far] = connect();
  network.partition("a", "b");
  near.write("x");
  loop.after(1s, [&] { network.heal("a", "b"); });
  EXPECT_EQ(loop.run_until(far.read()), "x");
  EXPECT_EQ(loop.now().time_since_epoch(), 1400ms);

  network.partition("a", "b");
  near.write("x");
  EXPECT_EQ(failure_of(loop, near.read()).code(), std::errc::timed_out);
  const tl::TimePoint start = loop.now();
  EXPECT_EQ(failure_of(loop, a.connect("b", 1)).code(), std::errc::timed_out);
  EXPECT_EQ(loop.now() - start, 127s);
}

TEST_F(Simulated, AClosedStreamWhosePeerTakesNothingIsResetAfterThirtySeconds) {
  auto [near, far] = connect();
  near.write(std::string(200'000, 'x')).catch_error(trace.timed(loop));
  near = {};
  loop.run();
  EXPECT_EQ(trace.take(), "31000");
  EXPECT_EQ(failure_of(loop, read_all(far)).code(), std::errc::connection_reset);
}

TEST(SimulatedNetwork, AWriterThatWaitsForRoomHearsOfAResetThatWasLost) {
  tl::for_each_seed({.count = 100}, [](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io, {.link = {.loss = 0.1}});
    const tl::Listener listener = network.add_host("server").listen("server", 80);
    const auto [near, far] = loop.run_until(
        tl::all(network.add_host("client").connect("server", 80), listener.accept()));
    const auto written = near.write(std::string(200'000, 'x'));
    loop.after(60s, [stream = far] { stream.reset(); });
    EXPECT_EQ(failure_of(loop, tl::with_timeout(written, 24h)).code(), std::errc::connection_reset);
    listener.close();
  });
}

TEST(Replay, DoesNotDependOnWhetherACancelledJobHadStarted) {
  const auto run = [](tl::Duration pause) {
    const TemporaryFolder folder;
    tl::Loop loop(simulated());
    tl::Io io(loop);
    Trace trace;
    const std::stop_source source;
    for (const char* name : {"a", "b", "c"}) {
      io.offload([] {}, source.get_token()).catch_error(trace(name));
      io.write_file(folder.path() / name, "", source.get_token()).catch_error([] {});
      io.write_file(folder.path() / name, "").then(trace(std::string("wrote-") + name));
    }
    std::this_thread::sleep_for(pause);
    source.request_stop();
    loop.run();
    return std::pair(loop.digest(), trace.take());
  };
  EXPECT_EQ(run(0ms), run(50ms));
}

TEST_F(Simulated, HeldPacketsArriveOnRelease) {
  network.hold("a", "b");
  for (const char* name : {"first", "second"})
    network.fetch("a", "b", "").then(trace.timed(loop, name));
  loop.after(5s, [&] { network.release("a", "b"); });
  loop.run();
  EXPECT_EQ(trace.take(), "first5000 second5000");
}

TEST_F(Simulated, AResetBreaksBothEnds) {
  const auto [near, far] = connect();
  const auto read = far.read();
  network.reset("a", "b");
  EXPECT_EQ(failure_of(loop, read).code(), std::errc::connection_reset);
  EXPECT_EQ(failure_of(loop, near.write("x")).code(), std::errc::connection_reset);
}

TEST_F(Simulated, AHandlersFailureReachesTheCaller) {
  EXPECT_EQ(failure_of(loop, network.fetch("b", "a", "")).code(), std::errc::connection_refused);
  network.serve("b", [](const std::string&) -> std::string { throw std::runtime_error("boom"); });
  EXPECT_EQ(error_of([&] { loop.run_until(network.fetch("a", "b", "")); }), "boom");
}

TEST_F(Simulated, BadSettingsAreRefused) {
  EXPECT_THAT(error_of([&] { set_link({.loss = 1.5}); }), HasSubstr("loss must be from 0 to 1"));
  EXPECT_THAT(error_of([&] { set_link({.bytes_per_second = 0}); }), HasSubstr("bytes_per_second"));
  EXPECT_THAT(error_of([] { tl::Latency::fixed(-1ms); }), HasSubstr("cannot be negative"));
  EXPECT_THAT(error_of([] { tl::Latency::uniform(2ms, 1ms); }), HasSubstr("must come first"));
  EXPECT_THAT(error_of([&] { network.partition("a", "c"); }), HasSubstr("unknown host \"c\""));
  EXPECT_THAT(error_of([&] { network.add_host("a"); }), HasSubstr("already a host"));
  EXPECT_THAT(failure_of(loop, network.fetch("a", "c", "")).what(), HasSubstr("unknown host"));
}

TEST_F(Simulated, ADeadlockEndsWithAListOfWaiters) {
  const auto ends = connect();
  const auto waits = [&]() -> tl::Promise<void> { co_await ends.first.read(); };
  const std::string place = here(-1);
  waits();
  EXPECT_THAT(error_of([&] { loop.run(); }),
              AllOf(HasSubstr("nothing can wake"), HasSubstr("read from b:49152 at " + place),
                    HasSubstr("co_await at " + place)));
}

TEST(SimulatedNetwork, OnTheSteadyClockArrivalsComeThroughThePool) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Monitor monitor(loop, {.on_report = [](const auto&) {}});
  tl::SimulatedNetwork network(io, {.link = {.latency = tl::Latency::fixed(5ms)}});
  network.add_host("a");
  network.serve("a", [](std::string request) { return request; });
  const tl::TimePoint start = loop.now();
  EXPECT_EQ(loop.run_until(network.fetch("a", "a", "hello")), "hello");
  EXPECT_GE(loop.now() - start, 10ms);
  EXPECT_EQ(monitor.snapshot()[tl::Source::io].lag.count(), 2);
}

/// Real jobs that take random real times, beside file reads and lossy fetches.
std::pair<std::uint64_t, std::string> mixed_run(std::uint64_t seed, tl::Profile profile) {
  tl::Loop loop({.profile = profile, .clock = tl::Clock::simulated, .seed = seed});
  tl::Io io(loop, tl::WorkerPool({.cpu_threads = 4}));
  tl::SimulatedNetwork network(io,
                               {.link = {.latency = tl::Latency::normal(5ms, 2ms), .loss = 0.2}});
  network.add_host("a");
  network.serve("a", [&](std::string request) {
    return io.offload([](std::string text) { return text; }, std::move(request));
  });
  Trace trace;
  for (int index = 0; index < 12; ++index) {
    const std::string name = std::to_string(index);
    const auto jitter = [] {
      std::this_thread::sleep_for(std::chrono::steady_clock::now().time_since_epoch() % 997us);
    };
    io.offload(jitter).then(trace("job" + name));
    io.read_file("/proc/self/comm").then(trace("read" + name));
    network.fetch("a", "a", name).then(trace.timed(loop, "got"), trace("lost" + name));
  }
  loop.run();
  return {loop.digest(), trace.take()};
}

TEST(Replay, ASeedFixesFaultsAndTheOrderOfRealJobs) {
  for (const tl::Profile profile : all_profiles) {
    const auto first = mixed_run(7, profile);
    for (int again = 0; again < 5; ++again) EXPECT_EQ(mixed_run(7, profile), first);
    EXPECT_NE(mixed_run(8, profile).first, first.first);
    EXPECT_NE(mixed_run(8, profile).second, first.second);
  }
}

TEST(Replay, TheDigestIsTheSameWithEveryCompilerAndMachine) {
  EXPECT_EQ(mixed_run(7, tl::Profile::browser).first, 16106112782007647507U);
}

TEST(Replay, AReadOfAPipeHoldsUpNoOtherJob) {
  const TemporaryFolder folder;
  tl::for_each_seed({.count = 8}, [&](tl::Loop& loop) {
    tl::Io io(loop);
    const auto pipe = folder.pipe(std::to_string(loop.options().seed));
    io.offload([] {}).then([&] { std::ofstream(pipe) << "x"; });
    EXPECT_EQ(loop.run_until(io.read_file(pipe)), "x");
  });
}

TEST(Replay, ASearchNamesTheFirstSeedThatFailsAndHowToRerunIt) {
  std::vector<std::uint64_t> tried;
  const auto body = [&](tl::Loop& loop) -> tl::Promise<void> {
    tried.push_back(loop.options().seed);
    co_await tl::sleep_for(1h);
    if (tried.back() >= 3) throw std::runtime_error("boom");
  };
  EXPECT_EQ(error_of([&] { tl::for_each_seed({}, body); }),
            "seed 3 failed: boom\nTo run it alone, set TICKLOOP_SEED=3");
  setenv("TICKLOOP_SEED", "2", 1);  // NOLINT(concurrency-mt-unsafe)
  tl::for_each_seed({}, body);
  unsetenv("TICKLOOP_SEED");  // NOLINT(concurrency-mt-unsafe)
  EXPECT_THAT(tried, ElementsAre(1, 2, 3, 2));
}

TEST(SimulatedNetwork, AllThatWaitsFailsWhenItOrItsIoGoes) {
  for (const bool io_goes : {false, true}) {
    tl::Loop loop(simulated());
    auto io = std::make_unique<tl::Io>(loop);
    auto network = std::make_unique<tl::SimulatedNetwork>(*io);
    tl::Network& host = network->add_host("a");
    const tl::Listener listener = host.listen("a", 1);
    const auto [near, far] = loop.run_until(tl::all(host.connect("a", 1), listener.accept()));
    const auto outcomes = tl::all_settled(near.read(), listener.accept(), host.connect("a", 1),
                                          network->fetch("a", "a", ""));
    io_goes ? io.reset() : network.reset();
    const auto check = [](const auto&... each) {
      for (const auto& reason : {each.reason...})
        EXPECT_THAT(message_of(reason), HasSubstr("Network is down"));
    };
    std::apply(check, loop.run_until(outcomes));
  }
}

}  // namespace
