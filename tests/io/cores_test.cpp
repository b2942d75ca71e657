#include <set>

#include "support/fixtures.hpp"

namespace {

TEST(Cores, RunTogetherOnThreadsOfTheirOwnAndShareAPool) {
  std::atomic<int> pool_threads = 0;
  const tl::WorkerPool pool({.file_threads = 1, .on_thread_start = [&](tl::PoolLane lane) {
                               pool_threads += lane == tl::PoolLane::files ? 1 : 0;
                             }});
  std::latch together(3);
  std::vector<std::thread::id> threads(3);
  tl::run_on_cores(3,
                   [&](tl::CoreLoop& core) {
                     together.arrive_and_wait();
                     threads[core.index] = std::this_thread::get_id();
                     return core.io.blocking([] { return 1; });
                   },
                   {.pool = pool});
  EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), 3U);
  EXPECT_EQ(pool_threads, 1);
}

TEST(Cores, ALoopAnswersCallsUntilAllHaveFinishedAndRunsItsOwnTimers) {
  std::atomic<int> timers = 0;
  std::atomic<int> destroyed_at_home = 0;
  int sum = 0;
  tl::run_on_cores(3, [&](tl::CoreLoop& core) -> tl::Promise<void> {
    core.loop.after(30ms, [&] { ++timers; });
    const auto own = on_destruction([&, home = std::this_thread::get_id()] {
      destroyed_at_home += home == std::this_thread::get_id() ? 1 : 0;
    });
    co_await core.gather(own);
    const auto indices = co_await core.gather(core.index);
    EXPECT_THAT(indices, ElementsAre(0, 1, 2));
    if (core.index != 0) co_return;
    co_await tl::sleep_for(10ms);
    for (const tl::Sender& each : core.senders) sum += co_await each.call([] { return 1; });
  });
  EXPECT_EQ(sum, 3);
  EXPECT_EQ(timers, 3);
  EXPECT_EQ(destroyed_at_home, 3);
}

/// Runs three loops, of which the last calls `end`. Returns the error and the count of clean-ups.
std::string ending_of(const std::function<void(tl::CoreLoop&)>& end,
                      const std::stop_token& stop = {}) {
  std::atomic<int> cleaned = 0;
  const auto work = [&](tl::CoreLoop& core) -> tl::Promise<void> {
    core.loop.every(1ms, [] {});
    co_await tl::settled(core.gather(0));
    if (core.index == 2) co_return end(core);
    co_await tl::settled(tl::sleep_for(1h));
    const auto clean_up = [] { return tl::sleep_for(5ms); };
    co_await tl::shield(clean_up, 1h);
    ++cleaned;
    co_await tl::sleep_for(1h);
  };
  const std::string error = error_of([&] { tl::run_on_cores(3, work, {}, stop); });
  return error + ", " + std::to_string(cleaned);
}

TEST(Cores, AFailureOrAStopCancelsAllAndWaitsForTheirCleanUp) {
  const auto fail = [] { throw std::runtime_error("broken"); };
  EXPECT_EQ(ending_of([&](tl::CoreLoop&) { fail(); }), "broken, 2");
  EXPECT_EQ(ending_of([&](tl::CoreLoop& core) { core.loop.post(fail); }), "broken, 2");
  EXPECT_EQ(ending_of([](tl::CoreLoop& core) { core.stop(); }), "nothing was thrown, 2");
  EXPECT_EQ(ending_of([](tl::CoreLoop& core) { core.loop.stop(); }), "nothing was thrown, 2");
  std::stop_source stop;
  EXPECT_EQ(ending_of([&](tl::CoreLoop&) { stop.request_stop(); }, stop.get_token()),
            "nothing was thrown, 2");
  EXPECT_EQ(ending_of([](tl::CoreLoop&) {}, stop.get_token()), "nothing was thrown, 0");
}

TEST(Cores, MisuseIsAnErrorAndNoHang) {
  const auto lonely = [](tl::CoreLoop& core) {
    return core.index == 0 ? core.gather(1).then([] {}) : tl::Promise<void>::resolve();
  };
  EXPECT_THAT(error_of([&] { tl::run_on_cores(2, lonely); }), HasSubstr("without calling gather"));
  EXPECT_THROW(tl::run_on_cores(2, [](tl::CoreLoop& core) { core.loop.run(); }), std::logic_error);
  EXPECT_THROW(tl::run_on_cores(2, lonely, {.loop = {.inbox_capacity = 0}}), std::invalid_argument);
  EXPECT_THROW(tl::run_on_cores(std::size_t{0} - 1, lonely), std::invalid_argument);
}

TEST(Cores, ZeroMeansOneForEachCpu) {
  std::atomic<unsigned> count = 0;
  tl::run_on_cores(0, [&](tl::CoreLoop&) { ++count; });
  EXPECT_GE(count, 1U);
  EXPECT_LE(count, std::thread::hardware_concurrency());
}

}  // namespace
