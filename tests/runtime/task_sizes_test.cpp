// Tasks are stored at their own size, in the loop's queues and in the inbox alike.
#include <random>

#include "support/fixtures.hpp"

namespace {

/// Checks its own bytes and alignment, and that it runs in its turn.
template <std::size_t Size, std::size_t Alignment = 8>
struct alignas(Alignment) SizedTask {
  SizedTask(int& counter, int own) : next(&counter), number(own) {
    bytes.fill(static_cast<char>(own));
  }

  void operator()() const {
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(this) % Alignment, 0);
    ASSERT_EQ(std::ranges::count(bytes, static_cast<char>(number)), std::ssize(bytes));
    ASSERT_EQ((*next)++, number);
  }

  int* next;
  int number;
  std::array<char, Size - 12> bytes{};
};

static_assert(tl::Sender::fits_inline<SizedTask<256, 64>> &&
              !tl::Sender::fits_inline<SizedTask<264>>);

/// Calls `post` with `count` tasks of sizes in no pattern.
template <class F>
void post_mixed(int& next, int count, const F& post) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int number = 0; number < count; ++number) {
    const auto kind = random() % 6;
    if (kind == 0) post(SizedTask<16>(next, number));
    if (kind == 1) post(SizedTask<48, 16>(next, number));
    if (kind == 2) post(SizedTask<200>(next, number));
    if (kind == 3) post(SizedTask<256, 64>(next, number));
    if (kind == 4) post(SizedTask<264>(next, number));
    if (kind == 5) post(SizedTask<1024, 256>(next, number));
  }
}

TEST(TaskSizes, AnyMixtureRunsWholeAndInOrderWhileAMonitorComesAndGoes) {
  constexpr int count = 20'000;
  tl::Loop loop({.inbox_capacity = 3000});
  std::optional<tl::Monitor> monitor;
  const auto switch_monitor = [&] {
    monitor ? monitor.reset()
            : static_cast<void>(
                  monitor.emplace(loop, tl::MonitorOptions{.on_report = [](const tl::Report&) {}}));
  };
  int local = 0;
  post_mixed(local, count, [&](auto task) {
    if (task.number % 3001 == 0) switch_monitor();
    loop.post(task);
  });
  EXPECT_EQ(loop.keeping_alive().size(), count);
  loop.run();
  int timed = 0;
  post_mixed(timed, count, [&](auto task) { loop.set_immediate(task); });
  loop.run();
  int remote = 0;
  const std::jthread producer([&, sender = loop.sender()] {
    post_mixed(remote, count, [&](auto task) { sender.post(task); });
  });
  while (loop.run_for(1ms).work_remains) switch_monitor();
  EXPECT_THAT((std::array{local, timed, remote}), testing::Each(count));
}

TEST(TaskSizes, OneWhoseCopyThrowsLeavesTheOthersInPlace) {
  struct Throws {
    Throws() = default;
    Throws(const Throws&) { throw std::runtime_error("copy"); }
    void operator()() const { FAIL(); }
  };
  const auto small = [thrower = Throws(), room = std::array<char, 100>()] {
    thrower(), std::ignore = room;
  };
  const auto large = [thrower = Throws(), room = std::array<char, 500>()] {
    thrower(), std::ignore = room;
  };
  tl::Loop loop;
  int next = 0;
  const auto post_all = [&](const auto& post, int first) {
    EXPECT_THROW(post(small), std::runtime_error);
    post(SizedTask<16>(next, first));
    EXPECT_THROW(post(large), std::runtime_error);
    post(SizedTask<16>(next, first + 1));
  };
  post_all([&](const auto& task) { loop.post(task); }, 0);
  post_all([sender = loop.weak_sender()](const auto& task) { sender.post(task); }, 2);
  loop.run();
  EXPECT_EQ(next, 4);
}

TEST(TaskSizes, ReservedRoomTakesThatManyOfTheLargestWithoutAnAllocation) {
  tl::Loop loop;
  int next = 0;
  std::jthread([&, sender = loop.sender()] {
    sender.reserve(5000);
    const counters::FailingAllocations none;
    for (int number = 0; number < 5000; ++number)
      ASSERT_EQ(sender.try_post(SizedTask<256, 64>(next, number)), tl::PostResult::accepted);
  }).join();
  loop.run();
  EXPECT_EQ(next, 5000);
}

TEST(TaskSizes, TheInboxIsBoundedInBytesAndMakesRoomAgain) {
  tl::Loop loop;
  int next = 0;
  int accepted = 0;
  std::latch full(1);
  const std::jthread producer([&, sender = loop.sender()] {
    while (sender.try_post(SizedTask<256>(next, accepted)) == tl::PostResult::accepted) ++accepted;
    full.count_down();
    for (int number = accepted; number < 300'000; ++number)
      sender.post(SizedTask<256>(next, number));
  });
  full.wait();
  EXPECT_NEAR(accepted * 280.0, 32 << 20, 1 << 20);
  loop.run();
  EXPECT_EQ(next, 300'000);
}

TEST(TaskSizes, TheLoopsOwnPostsOfUpTo256BytesAllocateNothing) {
  if (sanitized) GTEST_SKIP() << "the loop's heap is bypassed";
  tl::Loop loop;
  std::size_t before = 0;
  for (int round = 0; round < 2; ++round) {
    before = counters::allocations();
    int next = 0;
    for (int number = 0; number < 1000 - 500 * round; ++number)
      loop.post(SizedTask<256>(next, number));
    loop.run();
  }
  EXPECT_EQ(counters::allocations(), before);
}

}  // namespace
