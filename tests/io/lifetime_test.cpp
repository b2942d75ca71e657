// Cancellation, shutdown, destruction in any order, and fork.
#include <sys/wait.h>

#include <atomic>

#include "support/fixtures.hpp"
#include "support/host_tbb.hpp"

namespace {

class Cancellation : public testing::Test {
 protected:
  TemporaryFolder folder;
  Trace trace;
  tl::Loop loop;
  tl::Io io{loop, tl::WorkerPool({.cpu_threads = 1})};
  std::stop_source source;
};

TEST_F(Cancellation, EveryWaitRejectsOnceWhereverTheStopComesFrom) {
  for (const std::string when : {"before", "here", "elsewhere"}) {
    source = {};
    if (when == "before") source.request_stop();
    const std::stop_token stop = source.get_token();
    int cancelled = 0;
    const auto count = [&](const std::exception_ptr& reason) {
      cancelled += message_of(reason).ends_with("canceled") ? 1 : 100;
    };
    tl::sleep_for(1h, stop).catch_error(count);
    tl::with_timeout([](const std::stop_token& inner) { return tl::sleep_for(1h, inner); }, 1h,
                     stop)
        .catch_error(count);
    io.read_file(folder.pipe(when), stop).catch_error(count);
    io.offload(
          [stop] {
            while (!stop.stop_requested()) std::this_thread::yield();
            std::this_thread::sleep_for(50ms);
          },
          stop)
        .catch_error(count);
    if (when == "here") source.request_stop();
    std::jthread([&] { source.request_stop(); }).join();
    loop.run();
    EXPECT_EQ(cancelled, 4) << when;
  }
}

TEST_F(Cancellation, AJobThatHasNotStartedNeverDoesAndALateStopIsHarmless) {
  std::latch release(1);
  const auto first = io.offload([&](const std::stop_token&) { release.wait(); }, std::stop_token());
  const auto second =
      io.offload([&](int, int, int) { trace.add("ran"); }, 1, 2, 3, source.get_token());
  const auto done = tl::sleep_for(0ms, source.get_token());
  loop.run_until(done);
  source.request_stop();
  release.count_down();
  EXPECT_EQ(failure_of(loop, second).code(), std::errc::operation_canceled);
  loop.run_until(tl::all(first, done, io.offload([] {})));
  EXPECT_EQ(trace.take(), "");
}

/// A job that runs on for a while after its token is stopped.
class SlowJob {
 public:
  tl::Promise<void> start(tl::Io& io, const std::stop_token& stop) {
    auto promise = io.offload(
        [this](const std::stop_token& token) {
          started_.count_down();
          while (!token.stop_requested()) std::this_thread::sleep_for(1ms);
          std::this_thread::sleep_for(30ms);
          ended = true;
        },
        stop);
    started_.wait();
    return promise;
  }

  std::atomic<bool> ended = false;

 private:
  std::latch started_{1};
};

TEST_F(Cancellation, NobodyHearsOfAnEndWhileAJobStillRuns) {
  std::array<SlowJob, 4> jobs;
  const auto beside_a_sleep = [&](SlowJob& job) {
    return [&](const std::stop_token& stop) {
      return tl::all(job.start(io, stop), tl::sleep_for(1h, stop));
    };
  };
  const auto alone = jobs[0].start(io, source.get_token());
  source.request_stop();
  EXPECT_EQ(failure_of(loop, alone).code(), std::errc::operation_canceled);
  EXPECT_TRUE(jobs[0].ended);

  EXPECT_EQ(failure_of(loop, tl::with_timeout(beside_a_sleep(jobs[1]), 1ms)).code(),
            std::errc::timed_out);
  EXPECT_TRUE(jobs[1].ended);

  tl::Scope closed;
  closed.spawn(beside_a_sleep(jobs[2]));
  loop.run_until(closed.close());
  EXPECT_TRUE(jobs[2].ended);

  tl::Scope().spawn([&](std::stop_token stop) -> tl::Promise<void> {
    const auto borrowed = on_destruction([&] { trace.add(jobs[3].ended ? "after" : "before"); });
    co_await jobs[3].start(io, stop);
  });
  EXPECT_EQ(trace.take(), "after");
  loop.run();
}

TEST_F(Cancellation, AJobThatFinishedInTimeBeatsATimeoutThatTheLoopSeesFirst) {
  std::latch next_started(1);
  const auto result = tl::with_timeout(
      [&](const std::stop_token& stop) { return io.offload([] { return 7; }, stop); }, 0ms);
  io.offload([&] { next_started.count_down(); });
  next_started.wait();
  EXPECT_EQ(loop.run_until(result), 7);
  loop.run();
}

TEST_F(Cancellation, AQueuedJobNeitherStartsNorKeepsAnythingWhereverTheStopComesFrom) {
  std::latch release(1);
  std::latch passed(1);
  io.offload([&] { release.wait(); });
  const auto payload = std::make_shared<int>();
  const std::int64_t before = counters::live_bytes();
  for (int count = 0; count < 20'000; ++count) {
    const std::stop_source own;
    io.offload([payload] {}, own.get_token()).catch_error([] {});
    own.request_stop();
    ASSERT_EQ(payload.use_count(), 1);
    loop.run_once();
  }
  EXPECT_LT(counters::live_bytes() - before, 1'000'000);

  const auto late = io.offload(trace("ran"), source.get_token());
  io.offload([&] { passed.count_down(); });
  std::jthread([&] { source.request_stop(); }).join();
  release.count_down();
  passed.wait();
  EXPECT_EQ(failure_of(loop, late).code(), std::errc::operation_canceled);
  EXPECT_EQ(trace.take(), "");
}

TEST_F(Cancellation, WithTimeoutCancelsTheWorkThatItGivesUpOn) {
  const auto read = [&](const std::stop_token& stop) {
    return io.read_file(folder.pipe("pipe"), stop);
  };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(read, 10ms)).code(), std::errc::timed_out);
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
}

TEST_F(Cancellation, AScopeCancelsAndAwaitsAllThatWasStartedInIt) {
  tl::Scope scope(source.get_token());
  scope.spawn([&](const std::stop_token& stop) { return tl::sleep_for(1h, stop); });
  scope.spawn([&](std::stop_token stop) -> tl::Promise<void> {
    co_await tl::all_settled(io.read_file(folder.pipe("pipe"), stop));
    scope.spawn(
        [&] { return tl::shield([] { return tl::sleep_for(5ms); }, 1h).then(trace("cleaned")); });
  });
  scope.join().catch_error(trace("cut-short"));
  source.request_stop();
  loop.run();
  EXPECT_EQ(trace.take(), "cleaned cut-short");

  scope.spawn([] { throw std::runtime_error("a real failure"); });
  EXPECT_EQ(error_of([&] { loop.run_until(scope.close()); }), "a real failure");
}

TEST(Shutdown, DrainRunsWhatWasAcceptedAndDiscardRunsNothing) {
  for (const tl::ShutdownMode mode : {tl::ShutdownMode::drain, tl::ShutdownMode::discard}) {
    tl::Loop loop;
    tl::Io io(loop);
    Trace trace;
    const tl::Sender sender = loop.sender();
    sender.post(trace("posted"));
    io.offload([] {}).then([&] { loop.set_timeout(trace("later"), 1ms); });
    const std::string report = to_string(loop.shutdown({.mode = mode, .deadline = 20s}));
    EXPECT_EQ(sender.post([] {}), tl::PostResult::closed);
    loop.run();
    if (mode == tl::ShutdownMode::drain) {
      EXPECT_EQ(trace.take() + "; " + report, "posted later; nothing was left");
    } else {
      EXPECT_EQ(trace.take(), "");
      EXPECT_THAT(report,
                  AllOf(HasSubstr("posted task at lifetime_test.cpp"), HasSubstr("offload at")));
    }
  }
}

TEST(Shutdown, ReturnsByItsDeadlineAndNamesWhatIsStuck) {
  for (const tl::Clock clock : {tl::Clock::steady, tl::Clock::simulated}) {
    const TemporaryFolder folder;
    const auto release = std::make_shared<std::latch>(1);
    bool borrowed = false;
    {
      tl::Loop loop({.clock = clock});
      tl::Io io(loop);
      std::latch started(1);
      std::ignore = io.read_file(folder.pipe("pipe"));
      tl::spawn([&]() -> tl::Promise<void> {
        const auto flag = alive_flag(borrowed);
        const auto job = io.offload([release, &started] { started.count_down(), release->wait(); });
        co_await tl::sleep_for(1h);
      });
      started.wait();
      EXPECT_THAT(to_string(loop.shutdown({.deadline = 50ms})),
                  AllOf(HasSubstr('"' + folder.path().string()), HasSubstr("offload at")));
      EXPECT_TRUE(borrowed) << "the job may still use the coroutine's variables";
      EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
      release->count_down();
    }
    EXPECT_FALSE(borrowed);
  }
}

TEST(Shutdown, ADrainRunsTheLoopsOwnFollowUpsUntilItsDeadline) {
  tl::Loop loop(simulated());
  const tl::Sender sender = loop.sender();
  int steps = 0;
  std::function<void()> step = [&] {
    loop.advance(1ms);
    std::jthread([&] { EXPECT_EQ(sender.post([] {}), tl::PostResult::closed); }).join();
    const std::array<std::function<void()>, 4> ways{
        [&] { loop.post(step); }, [&] { loop.post(step, tl::Priority::background); },
        [&] { loop.post_input(step); }, [&] { sender.post(step); }};
    ways.at(static_cast<std::size_t>(++steps % 4))();
  };
  loop.post(step);
  EXPECT_THAT(to_string(loop.shutdown({.deadline = 20ms})), HasSubstr("posted task"));
  EXPECT_EQ(steps, 20);
  EXPECT_EQ(loop.post([] {}), tl::PostResult::closed);
}

TEST(Shutdown, AnIoWaitsForARunningJobUnlessItHasAGrace) {
  for (const tl::IoOptions options : {tl::IoOptions(), tl::IoOptions{.grace = 1ms}}) {
    const auto ended = std::make_shared<std::atomic<bool>>(false);
    const auto release = std::make_shared<std::latch>(1);
    const bool waits = options.grace != 1ms;
    {
      tl::Loop loop;
      tl::Io io(loop, options);
      std::latch started(1);
      io.offload([=, &started] {
        started.count_down();
        waits ? std::this_thread::sleep_for(2200ms) : release->wait();
        *ended = true;
      });
      started.wait();
    }
    EXPECT_EQ(*ended, waits);
    release->count_down();
    while (ended.use_count() > 1) std::this_thread::sleep_for(1ms);
  }
}

TEST(Shutdown, TheLoopListsWhatKeepsItAlive) {
  tl::Loop loop;
  loop.unref(loop.set_timeout([] {}, 1h));
  loop.set_interval([] {}, 1h);
  const tl::Sender sender = loop.sender();
  const std::string first = here(-2);
  const std::string second = here(-2);
  EXPECT_EQ(to_string(loop.keeping_alive()),
            "waiting:\n  Sender at " + second + "\n  interval at " + first);
}

TEST(Shutdown, EveryOrderOfDestructionIsSafeWithWorkInFlight) {
  const TemporaryFolder folder;
  const auto pipe = folder.pipe("pipe");
  const std::size_t descriptors = counters::open_descriptors();
  std::array order{0, 1, 2, 3};
  do {
    std::atomic<int> alive = 0;
    const auto witness = [&, thread = std::this_thread::get_id()] {
      ++alive;
      return std::shared_ptr<void>(nullptr, [&alive, thread](void*) {
        alive -= thread == std::this_thread::get_id() ? 1 : 100;
      });
    };
    auto loop = std::make_unique<tl::Loop>();
    auto pool = std::make_unique<tl::WorkerPool>();
    auto io = std::make_unique<tl::Io>(*loop, *pool);
    auto network = std::make_unique<tl::SimulatedNetwork>(*io);
    const tl::Listener listener = network->add_host("a").listen("a", 1);
    const tl::Listener real = tl::TcpNetwork(*io).listen("127.0.0.1", 0);
    for (int count = 0; count < 20; ++count)
      io->offload([held = witness()] { busy_for(100us); }).finally([held = witness()] {});
    tl::all(io->read_file(pipe), io->open("/dev/zero"), listener.accept(),
            network->host("a").connect("a", 1), real.accept(), tl::sleep_for(1h))
        .finally([held = witness()] {});
    loop->run_for(300us);
    const std::array<std::function<void()>, 4> destroy{[&] { loop.reset(); }, [&] { pool.reset(); },
                                                       [&] { io.reset(); },
                                                       [&] { network.reset(); }};
    for (const int index : order) destroy.at(static_cast<std::size_t>(index))();
    EXPECT_EQ(alive, 0);
  } while (std::ranges::next_permutation(order).found);
  for (int tries = 0; tries < 5000 && counters::open_descriptors() != descriptors; ++tries)
    std::this_thread::sleep_for(1ms);
  EXPECT_EQ(counters::open_descriptors(), descriptors);
}

TEST(Fork, AChildEndsWithoutHangingOrDisturbingItsParent) {
  const TemporaryFolder folder;
  pid_t child = 0;
  {
    tl::Loop loop;
    tl::Io io(loop, {.grace = 1h});
    const tl::Monitor monitor(loop, {.on_report = [](const auto&) {}});
    const auto piped = io.read_file(folder.pipe("pipe"));
    loop.run_until(tl::all(io.offload([] {}), tl::sleep_for(20ms)));
    child = fork();
    if (child != 0) {
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
      std::ofstream(folder.path() / "pipe") << "still waiting";
      EXPECT_EQ(loop.run_until(piped), "still waiting");
    }
  }
  if (child == 0) _exit(0);
}

TEST(SharedPool, LoopsOnSeveralThreadsShareItAndMessageEachOther) {
  const tl::WorkerPool pool;
  tl::Loop loop;
  long total = 0;
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, sender = loop.sender()] {
      tl::Loop own;
      tl::Io io(own, pool);
      for (long count = 0; count < 500; ++count) {
        io.offload([count] { return count; }).then([&](long value) {
          return tl::sleep_for(1ms).then(
              [&, value] { sender.post([&, value] { total += value; }); });
        });
      }
      own.run();
    });
  }
  loop.run();
  EXPECT_EQ(total, 3 * 499 * 250);
}

TEST(SharedPool, JobsRunInTheHostsArena) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no workers";
  tl::Loop loop;
  tl::Io in_hosts(loop, host::pool_in_own_arena());
  tl::Io in_private(loop);
  EXPECT_TRUE(loop.run_until(in_hosts.offload(host::inside_own_arena)));
  EXPECT_FALSE(loop.run_until(in_private.offload(host::inside_own_arena)));
}

}  // namespace
