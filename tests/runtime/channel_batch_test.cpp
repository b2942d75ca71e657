// Channel::receive_batch.
#include <deque>

#include "support/fixtures.hpp"

namespace {

TEST(ChannelBatch, TakesWhatThereIsUpToItsLimitAndIsEmptyAtTheEnd) {
  tl::Loop loop;
  const tl::Channel<int> channel(3);
  const std::array sends{channel.send(1), channel.send(2), channel.send(3), channel.send(4)};
  EXPECT_THAT(loop.run_until(channel.receive_batch(2)), ElementsAre(1, 2));
  EXPECT_THAT(loop.run_until(channel.receive_batch()), ElementsAre(3, 4));
  const auto waiting = channel.receive_batch();
  loop.post([&] { EXPECT_TRUE(channel.try_send(5)); });
  EXPECT_THAT(loop.run_until(waiting), ElementsAre(5));
  channel.close();
  EXPECT_THAT(loop.run_until(channel.receive_batch()), testing::IsEmpty());
}

TEST(ChannelBatch, OneThatTimesOutTakesNothingAndAnErrorComesAfterTheItems) {
  tl::Loop loop(simulated());
  const tl::Channel<std::unique_ptr<int>> channel(3);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(channel.receive_batch(), 1s)).code(),
            std::errc::timed_out);
  EXPECT_TRUE(channel.try_send(std::make_unique<int>(1)));
  channel.close(std::runtime_error("planted"));
  EXPECT_EQ(loop.run_until(channel.receive_batch()).size(), 1);
  EXPECT_EQ(error_of([&] { loop.run_until(channel.receive_batch()); }), "planted");
}

TEST(ChannelBatch, TakesInWhatAnotherThreadHasAlreadySent) {
  tl::Loop loop;
  const tl::Channel<int> channel(1000);
  std::jthread([remote = channel.remote()] {
    for (int item = 0; item < 250; ++item) EXPECT_TRUE(remote.try_send(item));
  }).join();
  for (const std::size_t size : {100U, 100U, 50U})
    EXPECT_EQ(loop.run_until(channel.receive_batch(100)).size(), size);
}

TEST(ChannelBatch, DoesNotWaitBehindLaterPosts) {
  tl::Loop loop;
  const tl::Channel<int> channel(1000);
  bool later_ran = false;
  std::jthread([&, remote = channel.remote(), sender = loop.sender()] {
    EXPECT_TRUE(remote.try_send(1));
    sender.post([&] { later_ran = true; });
  }).join();
  EXPECT_FALSE(loop.run_until(channel.receive_batch().then([&] { return later_ran; })));
}

TEST(Channel, CarriesAValueThatAVectorWouldTryToCopy) {
  using Parts = std::deque<std::unique_ptr<int>>;
  tl::Loop loop;
  const tl::Channel<Parts> channel(1);
  EXPECT_TRUE(channel.try_send(Parts(3)));
  EXPECT_EQ(channel.size(), 1);
}

TEST(ChannelBatch, MixesWithSingleReceivesAndChoicesAndKeepsTheOrderAtAnyCapacity) {
  constexpr int count = 20'000;
  for (const std::size_t capacity : {0U, 1U, 7U, 5000U}) {
    tl::Loop loop;
    const tl::Channel<int> channel(capacity);
    const std::jthread producer([remote = channel.remote()] {
      for (int item = 0; item < count; ++item) EXPECT_TRUE(remote.blocking_send(item));
      remote.close();
    });
    for (int next = 0; next < count;) {
      if (next % 3 == 0) {
        ASSERT_EQ(loop.run_until(channel.receive()), next++);
        continue;
      }
      const auto chosen = loop.run_until(tl::select(channel.receive_batch(50), tl::sleep_for(1us)));
      if (chosen.index() != 0) continue;
      for (const int item : std::get<0>(chosen)) ASSERT_EQ(item, next++);
    }
    EXPECT_THAT(loop.run_until(channel.receive_batch()), testing::IsEmpty());
  }
}

TEST(RemoteChannel, AValueThatCannotBeMadeKeepsNoPlace) {
  struct Throws {
    operator std::string() const { throw std::runtime_error("planted"); }  // NOLINT(*-explicit-*)
  };
  tl::Loop loop;
  const tl::Channel<std::string> channel(1);
  const tl::RemoteChannel<std::string> remote = channel.remote();
  EXPECT_THROW(static_cast<void>(remote.try_send(Throws())), std::runtime_error);
  loop.run_until(remote.send("next"));
  EXPECT_EQ(loop.run_until(channel.receive()), "next");
}

}  // namespace
