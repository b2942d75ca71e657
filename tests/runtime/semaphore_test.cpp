#include <list>

#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(Semaphores);

TEST_P(Semaphores, APermitWhoseWaiterEndsBeforeItResumesGoesToTheNext) {
  const tl::Semaphore semaphore(1);
  std::optional<tl::Permit> held = semaphore.try_acquire();
  const auto wait = [&](const char* name) -> tl::Promise<void> {
    const tl::Permit permit = co_await semaphore.acquire();
    trace.add(name);
  };
  std::optional<tl::Scope> first(std::in_place);
  first->spawn([&] { return wait("first"); });
  wait("second");
  held.reset();
  first.reset();
  loop.run();
  EXPECT_EQ(trace.take(), "second");
  EXPECT_EQ(semaphore.available(), 1);
}

TEST_P(Semaphores, AWaiterThatIsStoppedAfterTheReleaseKeepsItsPermit) {
  const tl::Semaphore semaphore(1);
  std::optional<tl::Permit> held = semaphore.try_acquire();
  std::stop_source stop;
  const auto first = semaphore.acquire(stop.get_token());
  const auto second = semaphore.acquire();
  held.reset();
  stop.request_stop();
  EXPECT_FALSE(second.settled());
  EXPECT_TRUE(loop.run_until(first));
  EXPECT_TRUE(loop.run_until(second));
}

TEST(Semaphore, APermitMayBeReleasedOnAnotherThreadOrAfterTheLoop) {
  tl::Permit last;
  tl::Loop loop;
  const tl::Semaphore semaphore(1);
  const std::jthread thread(
      [permit = semaphore.try_acquire(), alive = loop.sender()]() mutable { permit.reset(); });
  last = loop.run_until(semaphore.acquire());
  EXPECT_EQ(semaphore.available(), 0);
}

TEST(Semaphore, AssigningOverTheLastCopyGrantsAnAcquireAsDestroyingItDoes) {
  tl::Loop loop;
  tl::Semaphore semaphore(1);
  const auto acquired = semaphore.acquire();
  semaphore = tl::Semaphore(1);
  EXPECT_TRUE(loop.run_until(acquired));
}

TEST(Semaphore, AgreesWithAModelUnderRandomCancellation) {
  struct Wait {
    std::stop_source stop;
    tl::Promise<tl::Permit> promise;
  };
  tl::for_each_seed({.count = 300}, [](tl::Loop& loop) {
    loop.on_unhandled_rejection([] {});
    const std::size_t permits = 1 + loop.random().below(3);
    const tl::Semaphore semaphore(permits);
    // The first `permits` of these hold one.
    std::list<Wait> waits;
    for (int step = 0; step < 300; ++step) {
      if (waits.empty() || loop.random().chance(0.52)) {
        Wait& wait = waits.emplace_back();
        wait.promise = semaphore.acquire(wait.stop.get_token());
      } else {
        const auto wait = std::next(waits.begin(),
                                    static_cast<std::ptrdiff_t>(loop.random().below(waits.size())));
        if (loop.random().chance(0.5)) wait->stop.request_stop();
        if (wait->promise.fulfilled() && loop.random().chance(0.5))
          loop.run_until(wait->promise).release();
        waits.erase(wait);
      }
      std::size_t place = 0;
      for (const Wait& wait : waits) ASSERT_EQ(wait.promise.fulfilled(), place++ < permits);
      ASSERT_EQ(semaphore.available(), permits - std::min(permits, waits.size()));
    }
  });
}

}  // namespace
