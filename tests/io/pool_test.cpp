// CTest also runs these on one CPU, and with the host holding oneTBB to one thread.
#include <sched.h>

#include <atomic>
#include <cfenv>
#include <csignal>

#include "support/fixtures.hpp"
#include "support/host_tbb.hpp"

namespace {

class Pool : public testing::Test {
 protected:
  ~Pool() override { release_reads(); }

  /// Each holds a thread of the file lane, as a read from a hung disk would.
  std::vector<tl::Promise<std::string>> block_reads(std::size_t count) {
    std::vector<tl::Promise<std::string>> reads(count);
    for (auto& read : reads)
      read = io.blocking([this] { return released.wait(false), std::string("released"); });
    return reads;
  }
  void release_reads() { released = true, released.notify_all(); }

  std::atomic<bool> released = false;
  TemporaryFolder folder;
  tl::Loop loop;
  tl::WorkerPool pool;
  tl::Io io{loop, pool};
};

TEST_F(Pool, AJobRunsInAnArenaAndIsDestroyedOnTheLoopThread) {
  std::thread::id destroyed_on;
  std::shared_ptr<void> witness(nullptr, [&](void*) { destroyed_on = std::this_thread::get_id(); });
  const auto job = io.offload([witness = std::move(witness)] {
    return std::pair(std::this_thread::get_id(), host::inside_arena());
  });
  const auto [ran_on, in_arena] = loop.run_until(job);
  EXPECT_NE(ran_on, std::this_thread::get_id());
  EXPECT_TRUE(in_arena);
  EXPECT_EQ(destroyed_on, std::this_thread::get_id());
}

TEST_F(Pool, ATrickleStaysOffTheWorkersAndSustainedLoadMovesToThem) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no worker";
  tl::Io narrow(loop, tl::WorkerPool({.cpu_threads = 1}));
  for (int count = 0; count < 20; ++count)
    EXPECT_FALSE(loop.run_until(narrow.offload(host::on_a_worker)));
  const auto job = [] {
    busy_for(1ms);
    return host::on_a_worker();
  };
  bool moved = false;
  for (int round = 0; round < 10 && !moved; ++round) {
    std::vector<tl::Promise<bool>> jobs(std::size_t{10} << round);
    for (tl::Promise<bool>& each : jobs) each = narrow.offload(job);
    moved = loop.run_until(tl::all(jobs)).back();
  }
  EXPECT_TRUE(moved);
}

TEST_F(Pool, SustainedJobsThatAreParallelThemselvesStaySo) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no worker";
  tl::Io narrow(loop, tl::WorkerPool({.cpu_threads = 1}));
  const auto job = [] {
    busy_for(3ms);
    return host::nested_for_is_parallel();
  };
  std::vector<tl::Promise<bool>> jobs(10);
  for (tl::Promise<bool>& each : jobs) each = narrow.offload(job);
  EXPECT_THAT(loop.run_until(tl::all(jobs)), testing::Each(true));
}

TEST_F(Pool, AJobTakesArgumentsAndItsExceptionIsARejection) {
  const auto add = [](std::unique_ptr<int> a, int b, const std::string& c) {
    return *a + b + std::stoi(c);
  };
  EXPECT_EQ(loop.run_until(io.offload(add, std::make_unique<int>(1), 2, "3")), 6);
  EXPECT_THROW(loop.run_until(io.offload(add, std::make_unique<int>(1), 2, "x")),
               std::invalid_argument);
}

TEST_F(Pool, AJobMayUseParallelAlgorithms) {
  EXPECT_EQ(loop.run_until(io.offload(host::parallel_sum, 100'000L)), 4'999'950'000);
}

TEST_F(Pool, ManyJobsAllComplete) {
  std::vector<tl::Promise<int>> jobs(20'000);
  for (tl::Promise<int>& job : jobs) job = io.offload([] { return 1; });
  EXPECT_THAT(loop.run_until(tl::all(jobs)), AllOf(testing::SizeIs(jobs.size()), testing::Each(1)));
}

TEST_F(Pool, HungReadsAndBusyCoresHoldUpNeitherATimerNorARead) {
  const auto hung = block_reads(8);
  std::atomic<bool> done = false;
  for (std::size_t count = 0; count < pool.cpu_threads() + 2; ++count) {
    io.offload([&] {
      while (!done) {
      }
    });
  }
  loop.run_until(tl::sleep_for(10ms));
  EXPECT_EQ(loop.run_until(io.read_file(folder.file("small", "text"))), "text");
  done = true;
  release_reads();
  EXPECT_THAT(loop.run_until(tl::all(hung)), testing::Each("released"));
  loop.run();
}

TEST_F(Pool, AJobNeverWaitsBehindAnotherWhileItsLaneHasAFreeThread) {
  for (const tl::WorkerPool& each : {pool, tl::WorkerPool({.cpu_threads = 4})}) {
    tl::Io on_each(loop, each);
    for (int round = 0; round < 100; ++round) {
      std::latch together(static_cast<std::ptrdiff_t>(each.cpu_threads()));
      std::vector<tl::Promise<void>> jobs(each.cpu_threads());
      for (tl::Promise<void>& job : jobs)
        job = on_each.offload([&] { together.arrive_and_wait(); });
      loop.run_until(tl::all(jobs));
    }
  }
  std::latch together(16);
  std::vector<tl::Promise<void>> calls(16);
  for (tl::Promise<void>& call : calls) call = io.blocking([&] { together.arrive_and_wait(); });
  loop.run_until(tl::all(calls));
}

TEST_F(Pool, TheHostsParallelForKeepsItsWidth) {
  const std::size_t width = host::allowed_width();
  const auto hung = block_reads(8);
  loop.set_timeout([] {}, 1h);
  loop.run_until(io.offload([] {}).then([] { return tl::sleep_for(10ms); }));
  EXPECT_EQ(host::allowed_width(), width);
  EXPECT_EQ(host::parallel_for_width(width), width);
}

TEST_F(Pool, AnIdleLoopAndPoolUseNoCpu) {
  host::parallel_for_width(host::allowed_width());
  const auto hung = block_reads(2);
  loop.run_until(
      tl::all(io.offload([] {}), io.read_file(folder.file("small", "text")), tl::sleep_for(50ms)));
  const auto before = counters::process_cpu_time();
  loop.run_until(tl::sleep_for(400ms));
  EXPECT_LT(counters::process_cpu_time() - before, 20ms);
}

TEST_F(Pool, TheTimerLaneWaitsForTheLoopsDeadline) {
  const auto timer_threads = [] {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"),
                                 [](const auto& task) {
                                   std::string name;
                                   std::ifstream(task.path() / "comm") >> name;
                                   return name == "tickloop-timer";
                                 });
  };
  EXPECT_EQ(timer_threads(), 0);
  for (int tries = 0; tries < 100 && timer_threads() == 0; ++tries)
    loop.run_until(tl::sleep_for(50ms));
  EXPECT_EQ(timer_threads(), 1);
}

TEST_F(Pool, MakesProgressWhileAnotherPoolHoldsEveryWorker) {
  const tl::WorkerPool wide({.cpu_threads = host::allowed_width() + 1});
  tl::Io busy(loop, wide);
  tl::Io in_hosts_arena(loop, host::pool_in_own_arena());
  std::latch all_started(static_cast<std::ptrdiff_t>(wide.cpu_threads()));
  std::latch release(1);
  for (std::size_t count = 0; count < wide.cpu_threads(); ++count)
    busy.offload([&] { all_started.count_down(), release.wait(); });
  all_started.wait();
  EXPECT_EQ(loop.run_until(
                tl::all(io.offload([] { return 1; }), in_hosts_arena.offload([] { return 2; }))),
            std::tuple(1, 2));
  release.count_down();
  loop.run();
}

TEST_F(Pool, ANestedParallelForIsParallelAtAnyWidth) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no workers";
  for (const std::size_t width : {std::size_t{1}, host::allowed_width(), std::size_t{50}}) {
    tl::Io own(loop, tl::WorkerPool({.cpu_threads = width}));
    EXPECT_TRUE(loop.run_until(own.offload(host::nested_for_is_parallel))) << width;
  }
}

TEST_F(Pool, AJobNeverRunsOnALoopThatWaitsInTheHostsArena) {
  if (host::allowed_width() < 2) GTEST_SKIP() << "oneTBB has no workers";
  tl::Io in_hosts(loop, host::pool_in_own_arena());
  tl::Promise<std::thread::id> job;
  host::wait_inside_own_arena([&] { job = in_hosts.offload(std::this_thread::get_id); });
  EXPECT_NE(loop.run_until(job), std::this_thread::get_id());
}

TEST_F(Pool, ItsThreadsInheritNothingThatTheLoopsThreadSetForItself) {
  const auto settings = [] {
    cpu_set_t cpus{};
    sched_getaffinity(0, sizeof cpus, &cpus);
    sigset_t blocked{};
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return std::tuple(CPU_COUNT(&cpus), sched_getscheduler(0), std::fegetround(),
                      sigismember(&blocked, SIGTERM));
  };
  const auto ordinary = settings();
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
    sched_setaffinity(0, sizeof one, &one);
    const sched_param real_time{1};
    sched_setscheduler(0, SCHED_FIFO, &real_time);  // Only some users may.
    std::fesetround(FE_UPWARD);
    tl::Loop own;
    tl::Io two(own, tl::WorkerPool({.cpu_threads = 2}));
    std::latch together(2);
    const auto job = [&] { return together.arrive_and_wait(), settings(); };
    EXPECT_EQ(own.run_until(tl::all(two.offload(job), two.offload(job))),
              std::tuple(ordinary, ordinary));
  }).join();
}

TEST(PoolPosts, GoPastTheCapacity) {
  tl::Loop loop({.inbox_capacity = 1});
  tl::Io io(loop);
  std::latch posted(1);
  int ran = 0;
  io.offload([&, sender = loop.sender()] {
    for (int count = 0; count < 10; ++count) sender.post([&] { ++ran; });
    posted.count_down();
  });
  posted.wait();
  loop.run();
  EXPECT_EQ(ran, 10);
}

TEST(SimulatedTime, StandsStillWhileAJobIsOut) {
  tl::Loop loop(simulated());
  tl::Io io(loop);
  const auto job = io.offload([] {
    std::this_thread::sleep_for(30ms);
    return 1;
  });
  EXPECT_EQ(loop.run_until(tl::with_timeout(job, 100s)), 1);
  EXPECT_EQ(loop.now(), tl::TimePoint());
}

}  // namespace
