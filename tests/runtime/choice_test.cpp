// Of the takes that are given to a choice, only the winner takes.
#include "support/fixtures.hpp"

namespace {

using Item = std::optional<int>;

class Choices : public EachProfile {
 protected:
  const tl::Channel<int> a{4};
  const tl::Channel<int> b{4};
};

INSTANTIATE_TEST_SUITE_P(, Choices, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Choices, SelectTakesFromOneSourceOfAnyTypeAndPrefersTheFirst) {
  const tl::Channel<std::unique_ptr<std::string>> words(1);
  EXPECT_TRUE(a.try_send(1) && a.try_send(2) &&
              words.try_send(std::make_unique<std::string>("word")));
  const auto next = [&] {
    return loop.run_until(tl::select(a.receive(), words.receive(), tl::sleep_for(1ms)));
  };
  EXPECT_EQ(std::get<0>(next()), 1);
  EXPECT_EQ(std::get<0>(next()), 2);
  EXPECT_EQ(*std::get<1>(next()).value(), "word");
  EXPECT_EQ(next().index(), 2);
  a.close(std::domain_error("planted"));
  EXPECT_THROW(next(), std::domain_error);
}

TEST_P(Choices, ASettledArgumentWinsOnlyInItsPlace) {
  EXPECT_TRUE(a.try_send(1));
  const auto nothing = tl::Promise<Item>::resolve(Item());
  EXPECT_EQ(loop.run_until(tl::race(nothing, a.receive())), Item());
  EXPECT_EQ(loop.run_until(tl::race(tl::race(a.receive()), nothing)), 1);
}

TEST_P(Choices, AWinnerDeepInANestIsNotOvertakenByAShallowOne) {
  const tl::Deferred<tl::Settled<Item>> plain = tl::with_resolvers<tl::Settled<Item>>();
  const auto chosen =
      tl::race(tl::settled(tl::with_timeout(tl::any(a.receive()), 1h)), plain.promise);
  loop.checkpoint();
  EXPECT_TRUE(a.try_send(1));
  plain.resolver.resolve({});
  EXPECT_EQ(loop.run_until(chosen).value, Item(1));
}

TEST_P(Choices, ATakeIsSkippedOnceAnotherArgumentHasSettled) {
  const tl::Deferred<Item> plain = tl::with_resolvers<Item>();
  const auto chosen = tl::race(tl::race(a.receive()), plain.promise);
  loop.checkpoint();
  plain.resolver.resolve(0);
  EXPECT_TRUE(a.try_send(1));
  EXPECT_EQ(loop.run_until(chosen), 0);
  EXPECT_EQ(a.size(), 1);
}

TEST_P(Choices, ALoserRestsUntilSomethingWaitsForItAgain) {
  const auto inner = tl::race(a.receive(), b.receive());
  for (int round = 0; round < 3; ++round)
    EXPECT_EQ(failure_of(loop, tl::with_timeout(inner, 1ms)).code(), std::errc::timed_out);
  EXPECT_TRUE(b.try_send(1) && b.try_send(2));
  loop.run();
  EXPECT_FALSE(inner.settled());
  EXPECT_EQ(loop.run_until(b.receive()), 1);
  EXPECT_EQ(loop.run_until(inner), 2);
}

TEST_P(Choices, ALoserThatSomethingElseWaitsForStillTakes) {
  const auto shared = a.receive();
  shared.then([&](Item item) { trace.add(std::to_string(item.value())); });
  loop.run_until(tl::select(shared, tl::yield()));
  EXPECT_TRUE(a.try_send(1));
  loop.run();
  EXPECT_EQ(trace.take(), "1");
}

TEST_P(Choices, ATakeThatHasFulfilledHasTakenForGood) {
  for (const int item : {1, 2, 3, 4}) EXPECT_TRUE(a.try_send(item));
  loop.run_until(a.receive().catch_error([] {}));
  {
    const auto unseen = a.receive();
    EXPECT_EQ(loop.run_until(a.receive()), 3);
  }
  std::ignore = tl::race(a.receive(), b.receive());
  EXPECT_EQ(loop.run_until(a.receive()), 4);
}

TEST_P(Choices, ATakeAddsNoHopAndOutlastsATemporarySource) {
  EXPECT_TRUE(a.try_send(1));
  a.receive().then(trace("take"));
  loop.queue_microtask(trace("microtask"));
  loop.run();
  EXPECT_EQ(trace.take(), "take microtask");
  const auto from_temporary = [] {
    const tl::Channel<int> channel(1);
    EXPECT_TRUE(channel.try_send(7));
    return channel.receive();
  };
  EXPECT_EQ(loop.run_until(from_temporary()), 7);
  EXPECT_TRUE(loop.run_until(tl::Semaphore(1).acquire()));
}

TEST_P(Choices, ANestThatIsTooDeepIsRefused) {
  tl::Promise<Item> nest = a.receive();
  const auto deepen = [&] {
    for (int depth = 0; depth < 5000; ++depth) nest = tl::race(nest);
  };
  EXPECT_THROW(deepen(), std::length_error);
  EXPECT_TRUE(a.try_send(1));
  EXPECT_EQ(loop.run_until(nest), 1);
}

}  // namespace
