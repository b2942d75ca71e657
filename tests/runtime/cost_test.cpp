// What the hot paths may cost, in allocations, clock reads and memory.
#include "support/fixtures.hpp"

namespace {

class Cost : public testing::Test {
 protected:
  void SetUp() override {
    if (tl::detail::heap_bypassed) GTEST_SKIP() << "AddressSanitizer must see every allocation";
  }

  std::size_t allocations_once_warm(const std::function<void()>& work) {
    std::size_t before = 0;
    for (int round = 0; round < 4; ++round) {
      before = counters::allocations();
      for (int count = 0; count < 1000; ++count) work();
      loop.run();
    }
    return counters::allocations() - before;
  }

  tl::Loop loop{simulated(tl::Profile::node)};
};

TEST_F(Cost, NothingIsAllocatedInSteadyState) {
  const auto forty_bytes = [payload = std::array<char, 40>{}] { static_cast<void>(payload); };
  const tl::Sender sender = loop.weak_sender();
  const auto waits = []() -> tl::Promise<void> {
    co_await tl::ready();
    co_await tl::sleep_for(1ms);
  };
  EXPECT_EQ(allocations_once_warm([&] { loop.post(forty_bytes); }), 0);
  EXPECT_EQ(allocations_once_warm([&] { sender.post(forty_bytes); }), 0);
  EXPECT_EQ(allocations_once_warm([&] { loop.queue_microtask(forty_bytes); }), 0);
  EXPECT_EQ(allocations_once_warm([&] { loop.set_timeout(forty_bytes, 5ms); }), 0);
  EXPECT_EQ(allocations_once_warm([&] { loop.after(5ms, forty_bytes); }), 0);
  EXPECT_EQ(allocations_once_warm([&] { tl::spawn(waits).then(forty_bytes); }), 0);
}

TEST_F(Cost, APendingTimerTakesAtMost128Bytes) {
  constexpr int count = 300'000;
  const std::int64_t before = counters::live_bytes();
  for (int index = 0; index < count; ++index) loop.after(index * 100us, [] {});
  EXPECT_LE((counters::live_bytes() - before) / count, 128);
}

TEST_F(Cost, TimersThatAreSetAndClearedLeaveNothingBehind) {
  loop.after(1h, [] {});
  const std::int64_t before = counters::live_bytes();
  for (int index = 0; index < 1'000'000; ++index) loop.clear(loop.after(index * 1ms, [] {}));
  EXPECT_LT(counters::live_bytes() - before, 100'000);
}

TEST_F(Cost, MemoryGoesBackAfterClearingManyTimers) {
  std::vector<tl::TimerId> ids(500'000);
  const std::int64_t before = counters::live_bytes();
  for (tl::TimerId& id : ids) id = loop.after(1h, [] {});
  const std::int64_t peak = counters::live_bytes() - before;
  for (const tl::TimerId id : ids) loop.clear(id);
  loop.run();
  EXPECT_LT(counters::live_bytes() - before, peak / 5);
}

TEST_F(Cost, MemoryGoesBackAfterABurst) {
  const tl::Sender sender = loop.weak_sender();
  const std::int64_t before = counters::live_bytes();
  for (int index = 0; index < 500'000; ++index) {
    loop.after(1ms, [] {});
    sender.post([] {});
    tl::yield().then([] {});
  }
  const std::int64_t peak = counters::live_bytes() - before;
  loop.run();
  EXPECT_LT(counters::live_bytes() - before, peak / 20);
}

TEST_F(Cost, AnIdStaysStaleWhenItsTableHasShrunkAndGrownAgain) {
  std::vector<tl::TimerId> ids(100'000);
  for (tl::TimerId& id : ids) id = loop.after(1h, [] {});
  for (const tl::TimerId id : ids) loop.clear(id);
  loop.run();
  for (std::size_t count = 0; count < ids.size(); ++count) loop.after(1h, [] {});
  EXPECT_TRUE(std::ranges::none_of(ids, [&](tl::TimerId id) { return loop.clear(id); }));
}

TEST(ClockReads, APlainTaskCostsNone) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    const tl::Io io(loop);
    const std::size_t before = counters::clock_reads();
    for (int count = 0; count < 1000; ++count) loop.post([&] { loop.queue_microtask([] {}); });
    loop.run();
    EXPECT_EQ(counters::clock_reads(), before);
    static_cast<void>(loop.now());
    EXPECT_EQ(counters::clock_reads(), before + 1);
  }
}

}  // namespace
