// Which job the pool takes next, and how its threads are started and woken.
#include <sys/resource.h>

#include <cfenv>
#include <set>

#include "support/fixtures.hpp"
#include "support/host_tbb.hpp"

namespace {

using enum tl::Priority;

/// Each lane has one thread, which is held until `release`.
class Urgency : public testing::Test {
 protected:
  Urgency() {
    const auto hold = [this] { begun.count_down(), released.wait(); };
    holds = {io.offload(hold), io.blocking(hold)};
    begun.wait();
  }
  void release() { released.count_down(), loop.run(); }
  auto note(char letter) {
    return [this, letter] { order += letter; };
  }

  std::latch begun{2};
  std::latch released{1};
  std::string order;
  TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io{loop, tl::WorkerPool({.file_threads = 1, .cpu_threads = 1})};
  std::array<tl::Promise<void>, 2> holds;
};

TEST_F(Urgency, JobsRunByPriorityAndThenInOrder) {
  const std::stop_source stop;
  io.offload(note('e'), background);
  io.offload(note('c'));
  io.offload([this](char letter) { order += letter; }, 'a', user_blocking, stop.get_token());
  io.offload(note('d'), user_visible);
  io.offload([this](int, int, char letter, const std::stop_token&) { order += letter; }, 1, 2, 'b',
             user_blocking, stop.get_token());
  io.offload([this](tl::Priority given) { order += given == user_blocking ? 'x' : '?'; },
             user_blocking, background);
  release();
  EXPECT_EQ(order, "abcdex");
}

TEST_F(Urgency, AnUrgentJobPassesThoseThatTheThreadHasAlreadySeen) {
  std::latch second_begun(1);
  std::latch urgent_is_queued(1);
  io.offload([&] { second_begun.count_down(), urgent_is_queued.wait(); });
  for (int count = 0; count < 100; ++count) io.offload(note('.'));
  released.count_down();
  second_begun.wait();
  io.offload(note('!'), user_blocking);
  urgent_is_queued.count_down();
  loop.run();
  EXPECT_EQ(order.find('!'), 0);
}

TEST_F(Urgency, ABackgroundJobGetsItsTurnThoughTheThreadHasABacklog) {
  std::latch second_begun(1);
  std::latch is_queued(1);
  io.offload([&] { second_begun.count_down(), is_queued.wait(); });
  for (int count = 0; count < 100; ++count) io.offload(note('.'));
  released.count_down();
  second_begun.wait();
  io.offload([this](auto... /*any*/) { order += '!'; }, background);
  is_queued.count_down();
  loop.run();
  EXPECT_EQ(order.find('!'), 15);
}

TEST_F(Urgency, NoPriorityIsStarved) {
  io.blocking(note('b'), background);
  io.blocking(note('v'));
  for (int count = 0; count < 100; ++count) io.blocking(note('.'), user_blocking);
  release();
  EXPECT_THAT(order, testing::MatchesRegex("\\.{15}[bv]{2}\\.{85}"));
}

TEST_F(Urgency, AnUrgentReadPassesOthersButNotAChangeOfItsPath) {
  const auto path = folder.file("file", "old");
  const auto other = folder.file("other", "!");
  const auto add = [this](const std::string& text) { order += text; };
  io.read_file(path).then(add);
  io.write_file(path, "new", {.durable = false});
  io.read_file(path, {.priority = user_blocking}).then(add);
  io.read_file(other, {.priority = user_blocking}).then(add);
  release();
  EXPECT_EQ(order, "!oldnew");
}

TEST(Lanes, CallsThatBlockAfterManyShortOnesStillGetAThreadEach) {
  tl::Loop loop;
  tl::Io io(loop);
  for (int round = 0; round < 20; ++round) {
    std::latch together(16);
    for (int count = 0; count < 500; ++count) io.blocking([] {});
    for (int count = 0; count < 16; ++count) io.blocking([&] { together.arrive_and_wait(); });
    EXPECT_FALSE(loop.run_for(30s).work_remains);
  }
}

TEST(Lanes, CallsThatBlockBrieflyAmongShortOnesOverlap) {
  if (sanitized) GTEST_SKIP() << "no call is short";
  tl::Loop loop;
  tl::Io io(loop);
  std::atomic<int> asleep = 0;
  std::atomic<bool> were_many = false;
  for (int count = 0; count < 20'000; ++count) {
    io.blocking([&, count] {
      if (count % 20 != 0) return;
      if (++asleep > 5) were_many = true;
      usleep(800);
      --asleep;
    });
  }
  loop.run();
  EXPECT_TRUE(were_many);
}

TEST(Lanes, AJobsRoundingModeEndsWithItsRun) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::TimePoint start = loop.now();
  loop.run_until(io.offload([] { return std::fesetround(FE_UPWARD); }));
  while (loop.run_until(io.offload([] { return std::fegetround(); })) != FE_TONEAREST &&
         !HasFailure()) {
    EXPECT_LT(loop.now() - start, 20s);
    loop.run_until(tl::sleep_for(10ms));
  }
}

TEST(Lanes, CompletionsArriveThoughTheBacklogBehindThemStalls) {
  tl::Loop loop;
  tl::Io io(loop, tl::WorkerPool({.cpu_threads = 1}));
  const auto spin = [] {
    for (const auto end = std::chrono::steady_clock::now() + 5us;
         std::chrono::steady_clock::now() < end;) {
    }
  };
  std::latch seen(1);
  for (int count = 0; count < 300; ++count) io.offload(spin);
  io.offload(spin).then([&] { seen.count_down(); });
  io.offload([&] { seen.wait(); });
  for (int count = 0; count < 300; ++count) io.offload(spin);
  EXPECT_FALSE(loop.run_for(30s).work_remains);
}

TEST(Lanes, AHookSetsUpEveryThreadThatRunsAJob) {
  std::mutex mutex;
  std::set<tl::PoolLane> lanes;
  const auto niceness = [] { return getpriority(PRIO_PROCESS, static_cast<id_t>(gettid())); };
  const auto lower = [&](tl::PoolLane lane) {
    if (lane == tl::PoolLane::cpu) setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), 19);
    const std::scoped_lock lock(mutex);
    lanes.insert(lane);
  };
  {
    tl::Loop loop;
    tl::Io io(loop, tl::WorkerPool({.cpu_threads = 2, .on_thread_start = lower}));
    std::vector<tl::Promise<int>> jobs(40);
    for (tl::Promise<int>& job : jobs) job = io.offload([&] { return usleep(1000), niceness(); });
    EXPECT_THAT(loop.run_until(tl::all(jobs)), testing::Each(19));
    EXPECT_EQ(loop.run_until(io.blocking(niceness)), niceness());
    loop.run_until(tl::sleep_for(100ms));
  }
  EXPECT_EQ(lanes.size(), 3);
}

TEST(Lanes, AJobDoesNotWaitWhileTheHostFillsItsArena) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no workers";
  bool has_run = false;
  host::while_an_arena_is_full([&](const tl::WorkerPool& pool) {
    tl::Loop loop;
    tl::Io io(loop, pool);
    io.offload([] {}).then([&] { has_run = true; });
    loop.run_for(20s);
  });
  EXPECT_TRUE(has_run);
}

TEST(Lanes, AMonitorSaysThatAJobWaitedForTheHostsArena) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no workers";
  host::while_an_arena_is_full([&](const tl::WorkerPool& pool) {
    tl::Loop loop;
    tl::Io io(loop, pool);
    std::atomic<bool> said = false;
    const auto on_report = [&](const tl::Report& report) {
      if (to_string(report).find("(cpu), behind the program's own work") != std::string::npos)
        said = report.cause == tl::Cause::full_pool_lane;
    };
    // The job waits only for 2 ms, and on a loaded machine it may wait longer for a CPU.
    for (int attempt = 0; attempt < 100 && !said; ++attempt) {
      const tl::Monitor monitor(loop, {.threshold = 1ms, .on_report = on_report});
      loop.run_until(io.offload([] {}));
      std::this_thread::sleep_for(5ms);
    }
    EXPECT_TRUE(said);
  });
}

}  // namespace
