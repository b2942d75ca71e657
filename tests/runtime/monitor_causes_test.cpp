// Each cause is planted, and must give the right victim, culprit and cause.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <mutex>

#include "support/fixtures.hpp"

namespace {

using tl::Cause;

tl::Duration own_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + tl::Duration(time.tv_nsec);
}

class Watched {
 public:
  explicit Watched(tl::LoopOptions options, tl::Duration threshold = 50ms)
      : loop(options),
        monitor(loop, {.threshold = threshold, .on_report = [](const tl::Report&) {}}) {}

  /// Sets the timer that will be late.
  void set_victim(tl::Duration delay = 10ms, tl::Site site = tl::Site::current()) {
    victim_place = tl::to_string(site);
    loop.after(delay, [this] { fired = true; }, site);
  }

  [[nodiscard]] tl::Report report_for_victim(bool ongoing = false) const {
    for (const tl::Report& report : monitor.snapshot().reports) {
      if (report.victim && tl::to_string(report.victim->site) == victim_place &&
          report.ongoing == ongoing)
        return report;
    }
    ADD_FAILURE() << "no report names " << victim_place;
    return {};
  }

  void expect(Cause cause, const std::string& culprit) {
    loop.run();
    const tl::Report report = report_for_victim();
    EXPECT_EQ(tl::to_string(report.cause), tl::to_string(cause)) << tl::to_string(report);
    EXPECT_EQ(report.culprit ? tl::to_string(report.culprit->site) : "nobody", culprit);
  }

  tl::Loop loop;
  tl::Monitor monitor;
  std::string victim_place;
  bool fired = false;
};

class Causes : public testing::TestWithParam<tl::Profile>, public Watched {
 protected:
  Causes() : Watched(simulated(GetParam())) {}

  bool spend(tl::Duration step) {
    loop.advance(step);
    return loop.now().time_since_epoch() < 100ms;
  }
};

INSTANTIATE_TEST_SUITE_P(, Causes, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Causes, OneLongCallback) {
  set_victim();
  loop.post([&] { loop.advance(1ms); });
  loop.post([&] { tl::label("parse"), loop.advance(92ms); });
  const std::string culprit = here(-1);
  loop.post([] {});
  expect(Cause::long_callback, culprit);
  EXPECT_EQ(tl::to_string(report_for_victim()),
            "timer set at " + victim_place +
                " ran 83 ms late: 83 ms went to one long callback scheduled at " + culprit +
                " (parse)");
}

TEST_P(Causes, TheLineIsCarriedThroughAwaitAndThen) {
  set_victim();
  tl::spawn([&]() -> tl::Promise<void> {
    co_await tl::sleep_for(1ms);
    co_await tl::all(tl::yield(), tl::yield());
    loop.advance(90ms);
  });
  expect(Cause::long_callback, here(-3));

  set_victim();
  const auto slept = tl::sleep_for(1ms);
  slept.then([&] { loop.advance(90ms); });
  expect(Cause::long_callback, here(-1));
}

TEST_P(Causes, AMicrotaskChain) {
  set_victim();
  std::function<void()> link = [&] {
    if (spend(2us)) loop.queue_microtask(link);
  };
  const std::string culprit = here(-2);
  loop.post([&] { loop.queue_microtask([] {}), link(); });
  expect(Cause::microtask_chain, culprit);
  EXPECT_THAT(tl::to_string(report_for_victim()),
              HasSubstr("90 ms went to 45,000 microtasks started at"));
}

TEST_P(Causes, ATickChain) {
  set_victim();
  std::function<void()> link = [&] {
    if (spend(10us)) loop.next_tick(link);
  };
  link();
  expect(Cause::tick_chain, here(-3));
}

TEST_P(Causes, AFloodFromOneSite) {
  for (int count = 0; count < 1000; ++count) loop.post([&] { loop.advance(100us); });
  loop.post([] {});
  victim_place = here(-1);
  expect(Cause::task_flood, here(-3));
}

TEST_P(Causes, OneLongCallbackAmongShortOnesFromItsLine) {
  for (int index = 0; index < 100; ++index)
    loop.post([&, index] { loop.advance(index == 10 ? 200ms : 10us); });
  const std::string culprit = here(-1);
  loop.post([] {});
  victim_place = here(-1);
  expect(Cause::long_callback, culprit);
  EXPECT_EQ(report_for_victim().count, 1);
}

TEST_P(Causes, TimeGoesToTheLabelThatSpentIt) {
  set_victim();
  loop.post([&] {
    tl::label("first"), loop.advance(1ms);
    tl::label("slow"), loop.advance(80ms);
    tl::label("last"), loop.advance(1ms);
  });
  loop.run();
  EXPECT_EQ(report_for_victim().culprit.value().label, "slow");
}

TEST_P(Causes, OneCallbackWithManyLabelsIsNoFlood) {
  set_victim();
  loop.post([&] {
    for (int phase = 0; phase < 10; ++phase) tl::label(std::to_string(phase)), loop.advance(20ms);
  });
  loop.run();
  EXPECT_EQ(report_for_victim().cause, Cause::long_callback);
  EXPECT_EQ(report_for_victim().count, 1);
}

TEST_P(Causes, AFloodUnderManyLabelsIsAFloodOfItsLineAndOfNoLabel) {
  auto serve = [&, count = 0]() mutable { tl::label(std::to_string(++count)), loop.advance(20us); };
  for (int count = 0; count < 5000; ++count) loop.post(std::ref(serve));
  loop.post([] {});
  victim_place = here(-1);
  expect(Cause::task_flood, here(-3));
  EXPECT_EQ(report_for_victim().culprit.value().label, "");
}

TEST_P(Causes, AnIdleCallbackStallsTheLoopOnlyBeyondItsTime) {
  for (const tl::Duration overrun : {0ms, 60ms}) {
    loop.request_idle_callback([&](tl::IdleDeadline deadline) {
      loop.post([] {});
      while (deadline.time_remaining() > 0ns) loop.advance(30us);
      loop.advance(overrun);
    });
    loop.run();
    EXPECT_EQ(monitor.snapshot().reports.empty(), overrun == 0ms);
  }
}

TEST(MonitorCauses, AJobThatNeverGetsAThreadBehindAnotherLoops) {
  const tl::WorkerPool pool({.cpu_threads = 1});
  std::latch taken(1);
  std::latch reported(1);
  const std::string culprit = here(4);
  const std::jthread other([&] {
    tl::Loop loop;
    tl::Io io(loop, pool);
    loop.run_until(io.offload([&] { taken.count_down(), reported.wait(); }));
  });
  taken.wait();
  tl::Loop loop;
  tl::Io io(loop, pool);
  std::stop_source stop;
  tl::Report seen;
  const tl::Monitor monitor(loop, {.on_report = [&](const tl::Report& report) {
                              if (!report.victim) return;
                              seen = report;
                              stop.request_stop();
                            }});
  const auto waiting = io.offload([] {}, stop.get_token());
  EXPECT_EQ(failure_of(loop, waiting).code(), std::errc::operation_canceled);
  reported.count_down();
  EXPECT_TRUE(seen.ongoing);
  EXPECT_EQ(seen.cause, Cause::full_pool_lane);
  EXPECT_EQ(tl::to_string(seen.culprit.value().site), culprit);
  EXPECT_GT(monitor.snapshot()[tl::PoolLane::cpu].waiting.max(), tl::Duration(45ms).count());
}

TEST_P(Causes, AHostThatDidNotStepTheLoop) {
  set_victim();
  loop.advance(100ms);
  loop.run();
  expect(Cause::host_not_stepping, here(-1));
}

TEST_P(Causes, ManyCulpritsWithSmallSharesAreUnknown) {
  loop.post([&] { loop.advance(25ms); });
  loop.post([&] { loop.advance(25ms); });
  loop.post([&] { loop.advance(25ms); });
  loop.post([] {});
  victim_place = here(-1);
  expect(Cause::unknown, "nobody");
}

TEST_P(Causes, AHealthyBusyLoopGivesNoReport) {
  std::function<void()> work = [&] {
    loop.advance(1ms);
    if (loop.now().time_since_epoch() < 3s) tl::yield().then(work);
  };
  work();
  loop.unref(loop.set_interval([&] { loop.request_render(); }, 7ms));
  loop.clear(loop.set_timeout([] {}, 1ms));
  loop.request_idle_callback([] {});
  loop.run();
  const tl::Snapshot snapshot = monitor.snapshot();
  EXPECT_THAT(snapshot.reports, IsEmpty());
  EXPECT_GT(snapshot.utilisation, 0.99);
}

TEST(MonitorCauses, WorkOfHigherPriority) {
  Watched watched(simulated());
  tl::Loop& loop = watched.loop;
  std::function<void()> urgent = [&] {
    loop.advance(100us);
    if (loop.now().time_since_epoch() < 200ms) loop.post(urgent, tl::Priority::user_blocking);
  };
  const std::string culprit = here(-2);
  urgent();
  watched.loop.post([] {});
  watched.victim_place = here(-1);
  watched.loop.run();
  for (const bool ongoing : {true, false}) {
    const tl::Report report = watched.report_for_victim(ongoing);
    EXPECT_EQ(report.cause, Cause::higher_priority);
    EXPECT_EQ(tl::to_string(report.culprit.value().site), culprit);
  }
}

TEST(MonitorCauses, ABlockingCall) {
  Watched watched({});
  watched.set_victim(100ms);
  watched.loop.post([] { std::this_thread::sleep_for(400ms); });
  watched.expect(Cause::blocking_call, here(-1));
}

TEST(MonitorCauses, PageFaultsOfNewMemory) {
  if (sanitized) GTEST_SKIP() << "a sanitizer's own work hides them";
  Watched watched({});
  watched.set_victim(1ms);
  const auto touch = [] {
    for (const tl::Duration end = own_cpu_time() + 200ms; own_cpu_time() < end;) {
      constexpr std::size_t size = 16 << 20;
      void* memory = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      madvise(memory, size, MADV_NOHUGEPAGE);
      for (std::size_t at = 0; at < size; at += 4096) static_cast<volatile char*>(memory)[at] = 1;
      munmap(memory, size);
    }
  };
  watched.loop.post(touch);
  watched.expect(Cause::page_faults, here(-1));
}

TEST(MonitorCauses, PageFaultsThatWaitForTheDisk) {
  constexpr std::size_t size = 4 << 20;
  const tl::detail::Descriptor file(open("/var/tmp", O_TMPFILE | O_RDWR, 0600));
  if (write(file.get(), std::string(size, 'x').data(), size) < 0 || fsync(file.get()) != 0)
    GTEST_SKIP() << "there is no temporary file";
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  madvise(memory, size, MADV_RANDOM);
  const auto read_cold = [&] {
    madvise(memory, size, MADV_DONTNEED);
    posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    for (std::size_t at = 0; at < size; at += 4096)
      std::ignore = +static_cast<volatile char*>(memory)[at];
  };
  read_cold();
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  if (usage.ru_majflt < 1000) GTEST_SKIP() << "/var/tmp is in memory";

  Watched watched({});
  watched.set_victim(1ms);
  const auto stall = [&] {
    for (const tl::Duration end = own_cpu_time() + 100ms; own_cpu_time() < end;) read_cold();
  };
  watched.loop.post(stall);
  watched.expect(Cause::page_faults, here(-1));
  munmap(memory, size);
}

TEST(MonitorCauses, ALongCallbackOnABusyMachine) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    Watched watched({});
    std::array<std::jthread, 5> rivals;
    for (std::jthread& rival : rivals)
      rival = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) busy_for(1ms);
      });
    const auto compute = [&] {
      watched.set_victim(1ms);
      for (const tl::Duration end = own_cpu_time() + 150ms; own_cpu_time() < end;) busy_for(100us);
      rivals = {};
    };
    watched.loop.post(compute);
    watched.expect(Cause::long_callback, here(-1));
  }).join();
}

TEST(MonitorCauses, AReportCallsAJobAJobAndNamesItsLane) {
  Watched watched({});
  tl::Io io(watched.loop, tl::WorkerPool({.cpu_threads = 1}));
  io.offload([] { std::this_thread::sleep_for(300ms); });
  io.offload([] {});
  watched.victim_place = here(-1);
  watched.loop.run();
  EXPECT_THAT(to_string(watched.report_for_victim()),
              AllOf(testing::StartsWith("CPU job started at "), HasSubstr("full pool lane (cpu)")));

  io.blocking([] {});
  watched.victim_place = here(-1);
  std::this_thread::sleep_for(400ms);
  watched.loop.run();
  EXPECT_THAT(to_string(watched.report_for_victim()),
              testing::StartsWith("the result of the file job started at "));
}

TEST(MonitorCauses, AFullPoolLane) {
  Watched watched({});
  tl::Io io(watched.loop, tl::WorkerPool({.cpu_threads = 1}));
  io.offload([] { std::this_thread::sleep_for(300ms); });
  io.offload([] {});
  watched.victim_place = here(-1);
  watched.expect(Cause::full_pool_lane, here(-3));
  const tl::Snapshot snapshot = watched.monitor.snapshot();
  EXPECT_GT(snapshot[tl::PoolLane::cpu].waiting.max(), tl::Duration(250ms).count());
  EXPECT_GT(snapshot[tl::PoolLane::cpu].service.max(), tl::Duration(290ms).count());
}

TEST(MonitorCauses, TheOsNotRunningTheThread) {
  // On a thread of its own, since a priority cannot be raised again.
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    Watched watched({});
    std::latch go(1);
    const auto hog = [&] { go.wait(), busy_for(500ms); };
    const std::array hogs{std::jthread(hog), std::jthread(hog)};
    const sched_param none{};
    ASSERT_EQ(sched_setscheduler(0, SCHED_IDLE, &none), 0);
    watched.loop.post([&] {
      watched.set_victim(1ms);
      const tl::TimePoint end = watched.loop.now() + 300ms;
      go.count_down();
      while (watched.loop.now() < end) std::this_thread::yield();
    });
    watched.expect(Cause::os_not_running, "nobody");
  }).join();
}

TEST(Watchdog, IsSilentWhileTheLoopIsIdle) {
  Watched watched({}, 200ms);
  watched.loop.run_until(tl::sleep_for(500ms));
  watched.loop.unref(watched.loop.after(1ms, [] {}));
  std::this_thread::sleep_for(400ms);
  const tl::Snapshot snapshot = watched.monitor.snapshot();
  EXPECT_THAT(snapshot.reports, IsEmpty());
  EXPECT_LT(snapshot.utilisation, 0.2);
}

}  // namespace
