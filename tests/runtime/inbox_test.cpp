#include <atomic>
#include <future>
#include <mutex>

#include "support/fixtures.hpp"

namespace {

using tl::PostResult;

TEST(Inbox, ASenderKeepsRunGoingUntilItsLastCopyIsGone) {
  tl::Loop loop;
  bool ran = false;
  const tl::Sender weak = loop.weak_sender();
  const std::jthread producer([&, sender = loop.sender()] {
    std::this_thread::sleep_for(20ms);
    tl::Sender(sender).post([&] { ran = true; });
  });
  loop.run();
  EXPECT_TRUE(ran);
}

TEST(Inbox, EachProducersTasksRunOnceAndInOrder) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile, .inbox_capacity = 1000});
    constexpr int each = 20'000;
    std::array<int, 4> next{};
    std::vector<std::jthread> producers;
    for (int& expected : next) {
      producers.emplace_back([&expected, sender = loop.sender()] {
        for (int index = 0; index < each; ++index)
          sender.post([&expected, index] { ASSERT_EQ(expected++, index); });
      });
    }
    loop.run();
    EXPECT_THAT(next, testing::Each(each));
  }
}

TEST(Inbox, APostThatHappensBeforeAnotherRunsFirst) {
  tl::Loop loop;
  std::mutex mutex;
  int posted = 0;
  int ran = 0;
  const auto post_next = [&](auto& door) {
    const std::scoped_lock lock(mutex);
    door.post([&ran, index = posted++] { ASSERT_EQ(ran++, index); });
  };
  std::vector<std::jthread> producers(3);
  for (std::jthread& producer : producers) {
    producer = std::jthread([&, sender = loop.sender()] {
      for (int count = 0; count < 20'000; ++count) post_next(sender);
    });
  }
  loop.unref(loop.every(20us, [&] { post_next(loop); }));
  loop.run();
  EXPECT_EQ(ran, posted);
}

TEST(Inbox, TheLoopsOwnPostsKeepTheirPlaceAmongOthers) {
  tl::Loop loop;
  Trace trace;
  loop.post(trace("1"));
  std::jthread([&, sender = loop.sender()] { sender.post(trace("2")); }).join();
  loop.post(trace("3"));
  loop.run();
  EXPECT_EQ(trace.take(), "1 2 3");
}

/// A task whose copy stops its producer in the middle of the post.
struct Suspending {
  Suspending(std::latch& entered, std::latch& resume, bool& ran)
      : entered(entered), resume(resume), ran(ran) {}
  Suspending(const Suspending& other) : Suspending(other.entered, other.resume, other.ran) {
    entered.count_down();
    resume.wait();
  }
  void operator()() const { ran = true; }

  std::latch& entered;
  std::latch& resume;
  bool& ran;
};

TEST(Inbox, AProducerSuspendedInAPostHoldsUpNobody) {
  tl::Loop loop;
  std::latch entered(1);
  std::latch resume(1);
  bool ran = false;
  const std::jthread slow(
      [&, sender = loop.sender()] { sender.post(Suspending(entered, resume, ran)); });
  entered.wait();
  int others = 0;
  std::jthread([&, sender = loop.sender()] {
    for (int count = 0; count < 1000; ++count) sender.post([&] { ++others; });
  }).join();
  const auto cpu_before = counters::process_cpu_time();
  loop.run_until(tl::sleep_for(200ms));
  loop.run_until(tl::yield());
  EXPECT_LT(counters::process_cpu_time() - cpu_before, 100ms)
      << "the loop must sleep, not spin on the gap";
  EXPECT_EQ(others, 1000);
  EXPECT_FALSE(ran);
  resume.count_down();
  loop.run();
  EXPECT_TRUE(ran);
}

TEST(Inbox, APostThatOutlastsItsLoopDestroysItsTask) {
  std::latch entered(1);
  std::latch resume(1);
  bool ran = false;
  bool alive = false;
  std::jthread slow;
  tl::Sender kept;
  {
    const tl::Loop loop;
    kept = loop.sender();
    slow = std::jthread([&] {
      kept.post([task = std::make_tuple(alive_flag(alive)),
                 hold = Suspending(entered, resume, ran)] { hold(); });
    });
    entered.wait();
  }
  resume.count_down();
  slow.join();
  EXPECT_FALSE(alive);
  EXPECT_FALSE(ran);
}

TEST(Inbox, APostAsTheLoopFallsAsleepRunsWithoutHelp) {
  tl::Loop loop({.wait = tl::Wait::sleep});
  constexpr int rounds = 20'000;
  std::atomic<int> ran = 0;
  const std::jthread producer([&, sender = loop.sender()] {
    for (int round = 0; round < rounds; ++round) {
      for (std::atomic<int> delay = round % 64; delay > 0;) --delay;
      sender.post([&] { ++ran; });
      const auto start = std::chrono::steady_clock::now();
      while (ran <= round) {
        const auto waited = std::chrono::steady_clock::now() - start;
        ASSERT_LT(waited, 20s) << "a wake-up was lost";
        if (waited > 100us) std::this_thread::sleep_for(10us);
      }
    }
  });
  loop.run();
  EXPECT_EQ(ran, rounds);
}

TEST(Inbox, APostedTaskMayEndTheLoopWhileItsSenderIsStillPosting) {
  for (int round = 0; round < 300; ++round) {
    std::jthread producer;
    std::latch gone(1);
    {
      tl::Loop loop;
      producer = std::jthread([&, sender = loop.sender()] {
        sender.post([&loop] { loop.stop(); });
        gone.wait();
        EXPECT_EQ(sender.post([] {}), PostResult::closed);
      });
      loop.run();
    }
    gone.count_down();
    producer.join();
  }
}

TEST(Inbox, AFloodNeitherStarvesATimerNorFillsMemory) {
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    const std::int64_t before = counters::live_bytes();
    const std::jthread producer([sender = loop.sender()] {
      while (sender.post([] { busy_for(1us); }) == PostResult::accepted) {
      }
    });
    loop.run_until(tl::sleep_for(5ms).then([] { return tl::sleep_for(200ms); }));
    EXPECT_LT(counters::live_bytes() - before, 21'000'000);
    loop.stop();
  }
}

TEST(Inbox, AtTheCapacityTryPostLeavesTheCallableWithItsCaller) {
  tl::Loop loop({.inbox_capacity = 2});
  const tl::Sender sender = loop.weak_sender();
  int sum = 0;
  auto task = [&sum, value = std::make_unique<int>(10)] { sum += *value; };
  EXPECT_EQ(sender.try_post([&] { ++sum; }), PostResult::accepted);
  EXPECT_EQ(sender.try_post([&] { ++sum; }), PostResult::accepted);
  EXPECT_EQ(sender.try_post(std::move(task)), PostResult::full);
  EXPECT_EQ(sender.post([&] { ++sum; }), PostResult::accepted)
      << "a loop's thread goes past the limit";
  loop.run();
  // NOLINTNEXTLINE(bugprone-use-after-move): a refused post takes nothing
  EXPECT_EQ(sender.try_post(std::move(task)), PostResult::accepted);
  loop.run();
  EXPECT_EQ(sum, 13);
}

TEST(Inbox, AWaitingPostIsReleasedByStopOrTheEnd) {
  const auto flood = [](const tl::Loop& loop) {
    return std::async(std::launch::async, [sender = loop.weak_sender()] {
      PostResult result = PostResult::accepted;
      while (result == PostResult::accepted) result = sender.post([] {});
      return result;
    });
  };
  auto loop = std::make_unique<tl::Loop>(tl::LoopOptions{.inbox_capacity = 4});
  auto result = flood(*loop);
  loop->after(5ms, [&] { loop->stop(); });
  loop->run();
  EXPECT_EQ(result.get(), PostResult::stopped);

  loop->run();
  result = flood(*loop);
  EXPECT_EQ(result.wait_for(20ms), std::future_status::timeout);
  loop.reset();
  EXPECT_EQ(result.get(), PostResult::closed);
}

TEST(Inbox, CloseRefusesNewPostsAndRunsAcceptedOnes) {
  tl::Loop loop;
  Trace trace;
  const tl::Sender sender = loop.sender();
  sender.post(trace("accepted"));
  loop.close();
  EXPECT_EQ(sender.post(trace("late")), PostResult::closed);
  EXPECT_EQ(loop.post(trace("late")), PostResult::closed);
  tl::yield().then(trace("yielded"));
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_EQ(trace.take(), "accepted yielded");
}

TEST(Inbox, AThreadsPostsGoToTheLoopThatEachNames) {
  tl::Loop loop;
  std::array<tl::Sender, 2> senders{loop.sender()};
  std::latch both_made(1);
  std::array<std::vector<int>, 2> ran;
  std::jthread other([&] {
    tl::Loop other_loop;
    senders[1] = other_loop.sender();
    both_made.count_down();
    other_loop.run();
  });
  both_made.wait();
  std::array<std::vector<int>, 2> sent;
  for (int number = 0; number < 5000; ++number) {
    const std::size_t to = loop.random().below(20) == 0 ? 1 : 0;
    sent.at(to).push_back(number);
    senders.at(to).post([&ran, to, number] { ran.at(to).push_back(number); });
  }
  senders = {};
  loop.run();
  other.join();
  EXPECT_EQ(ran, sent);
}

TEST(Inbox, EveryWaitingPostIsListedWhereverTheLoopStopped) {
  tl::Loop loop;
  const tl::Sender sender = loop.weak_sender();
  for (int count = 0; count < 700; ++count) sender.post([&] { loop.stop(); });
  for (std::size_t left = 700; left > 0; --left) {
    ASSERT_EQ(loop.keeping_alive().size(), left);
    loop.run();
  }
}

TEST(Inbox, LanesGoWithTheirThreads) {
  tl::Loop loop;
  const std::int64_t before = counters::live_bytes();
  for (int count = 0; count < 500; ++count) {
    std::jthread([sender = loop.sender()] { sender.post([] {}); }).join();
    loop.run();
  }
  EXPECT_LT(counters::live_bytes() - before, 100'000);
}

TEST(Inbox, AThreadLocalsDestructorMayPost) {
  tl::Loop loop;
  Trace trace;
  std::jthread([&, sender = loop.weak_sender()] {
    thread_local const std::shared_ptr<void> last(
        nullptr, [&trace, sender](void*) { sender.post(trace("last")); });
    sender.post(trace("first"));
  }).join();
  loop.run();
  EXPECT_EQ(trace.take(), "first last");
}

}  // namespace
