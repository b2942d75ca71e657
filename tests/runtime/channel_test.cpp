#include <deque>
#include <future>
#include <list>
#include <numeric>

#include "support/fixtures.hpp"

namespace {

FOR_EACH_PROFILE(Channels);

using Item = std::optional<int>;

tl::Promise<std::vector<int>> drain(tl::Channel<int> channel) {
  std::vector<int> items;
  while (const Item item = co_await channel.receive()) items.push_back(*item);
  co_return items;
}

std::vector<int> first_numbers(int count) {
  std::vector<int> numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_P(Channels, SendsWaitForRoomAndAreServedInOrder) {
  for (const std::size_t capacity : {0U, 1U, 3U}) {
    const tl::Channel<int> channel(capacity);
    std::vector<tl::Promise<void>> sends;
    for (const int item : first_numbers(6)) sends.push_back(channel.send(item));
    EXPECT_EQ(std::ranges::count_if(sends, &tl::Promise<void>::settled), capacity);
    EXPECT_FALSE(channel.try_send(99));
    tl::all(sends).then([=] { channel.close(); });
    EXPECT_EQ(loop.run_until(drain(channel)), first_numbers(6));
  }
}

TEST_P(Channels, CarryMoveOnlyValuesAndLeaveARefusedOneAlone) {
  const tl::Channel<std::unique_ptr<int>> channel(1);
  auto second = std::make_unique<int>(2);
  EXPECT_TRUE(channel.try_send(std::make_unique<int>(1)));
  EXPECT_FALSE(channel.try_send(std::move(second)));
  EXPECT_NE(second, nullptr);  // NOLINT(bugprone-use-after-move)
  static_cast<void>(channel.receive());
  EXPECT_EQ(*loop.run_until(channel.receive()).value(), 1);
}

TEST_P(Channels, ClosingRejectsSendsAndGivesItsErrorAfterTheItems) {
  const tl::Channel<int> channel(1);
  EXPECT_TRUE(channel.try_send(1));
  const auto waiting = channel.send(2);
  channel.close(std::runtime_error("planted"));
  EXPECT_EQ(error_of([&] { loop.run_until(waiting); }), "planted");
  EXPECT_EQ(loop.run_until(channel.receive()), 1);
  EXPECT_EQ(error_of([&] { loop.run_until(channel.receive()); }), "planted");
  const tl::Channel<int> plain(1);
  plain.close();
  EXPECT_EQ(failure_of(loop, plain.send(1)).code(), std::errc::broken_pipe);
  EXPECT_EQ(loop.run_until(plain.receive()), std::nullopt);
}

TEST_P(Channels, WaitsShowAndAreCancelledWithTheLastCopy) {
  std::optional<tl::Channel<int>> channel(std::in_place, 0);
  const auto waiting = channel->receive();
  EXPECT_THAT(to_string(loop.waiters()), HasSubstr("receive from a Channel at " + here(-1)));
  channel.reset();
  EXPECT_EQ(failure_of(loop, waiting).code(), std::errc::operation_canceled);
}

TEST_P(Channels, TheLoserOfARaceKeepsItsItemsInOrder) {
  const tl::Channel<int> winner(8);
  const tl::Channel<int> loser(8);
  for (const int item : first_numbers(3))
    EXPECT_TRUE(winner.try_send(item) && loser.try_send(item));
  loop.run_until(tl::race(winner.receive(), loser.receive(), loser.receive()));
  // Here the item has been passed on when it loses.
  loop.run_until(tl::race(tl::settled(winner.receive()), tl::race(tl::settled(loser.receive()))));
  loop.run();
  loser.close();
  EXPECT_EQ(loop.run_until(drain(loser)), first_numbers(3));
}

TEST_P(Channels, AnItemThatOneOfTwoHoldersHasSeenDoesNotComeBack) {
  const tl::Channel<int> channel(1);
  for (const bool through_race : {false, true}) {
    EXPECT_TRUE(channel.try_send(1));
    {
      const auto receive = channel.receive();
      const auto raced = tl::race(receive);
      loop.run();
      EXPECT_EQ(loop.run_until(through_race ? raced : receive), 1);
    }
    EXPECT_EQ(channel.size(), 0);
  }
}

TEST_P(Channels, TheEndDoesNotOvertakeAnItemThatIsLosingARace) {
  const tl::Channel<int> winner(1);
  const tl::Channel<int> loser(1);
  EXPECT_TRUE(winner.try_send(0) && loser.try_send(0));
  loser.close();
  tl::race(winner.receive(), loser.receive()).then([] {});
  EXPECT_EQ(loop.run_until(drain(loser)), first_numbers(1));
}

TEST_P(Channels, CombinatorsThatTimeOutKeepNoPlaces) {
  const tl::Channel<int> quiet(1);
  const auto ahead = quiet.receive();
  loop.run_until(tl::settled(tl::with_timeout(tl::all(quiet.receive(), quiet.receive()), 1ms)));
  loop.run_until(tl::settled(tl::with_timeout(tl::settled(quiet.receive()), 1ms)));
  loop.run();
  EXPECT_EQ(loop.waiters().size(), 1);
}

TEST_P(Channels, AReceiveThatRacesATimerLosesNothing) {
  const tl::Channel<int> channel(2);
  tl::spawn([&]() -> tl::Promise<void> {
    for (const int item : first_numbers(900)) {
      co_await tl::sleep_for(1ms * loop.random().below(3));
      for (std::uint64_t hops = loop.random().below(4); hops > 0; --hops) co_await tl::ready();
      co_await channel.send(item);
    }
  });
  const auto receive = [&](const std::stop_token& stop) { return channel.receive(stop); };
  const std::array<std::function<tl::Promise<Item>()>, 3> ways{
      [&] { return tl::race(channel.receive(), tl::sleep_for(1ms).then([] { return Item(); })); },
      [&] { return tl::with_timeout(channel.receive(), 1ms); },
      [&] { return tl::with_timeout(receive, 1ms); }};
  std::vector<int> received;
  while (received.size() < 900 && loop.now() < tl::TimePoint(10s)) {
    const tl::Settled<Item> outcome =
        loop.run_until(tl::settled(ways.at(loop.random().below(3))()));
    if (const Item item = outcome.value.value_or(Item())) received.push_back(*item);
  }
  EXPECT_EQ(received, first_numbers(900));
}

TEST(Channel, AllocatesNothingInSteadyStateAndKeepsNoWaitThatTimedOut) {
  if (sanitized) GTEST_SKIP() << "the loop's heap is bypassed";
  tl::Loop loop(simulated());
  const tl::Channel<int> channel(1);
  const auto round = [&] {
    loop.run_until(tl::all(channel.send(1), channel.send(2), channel.receive(), channel.receive()));
  };
  round();
  const std::size_t before = counters::allocations();
  for (int count = 0; count < 1000; ++count) round();
  EXPECT_EQ(counters::allocations(), before);
  loop.run_until(tl::settled(tl::with_timeout(channel.receive(), 1ms)));
  EXPECT_THAT(loop.waiters(), IsEmpty());
}

TEST(Channel, AgreesWithAModelUnderRandomCancellation) {
  struct Wait {
    int item = 0;
    std::stop_source stop;
    tl::Promise<void> send;
    tl::Promise<Item> receive;
  };
  tl::for_each_seed({.count = 300}, [](tl::Loop& loop) {
    loop.on_unhandled_rejection([] {});
    const std::size_t capacity = loop.random().below(4);
    const tl::Channel<int> channel(capacity);
    std::deque<int> buffer;
    std::list<Wait> sends;
    std::list<Wait> receives;
    const auto cancel_one = [&](std::list<Wait>& waits) {
      if (waits.empty()) return;
      const auto wait =
          std::next(waits.begin(), static_cast<std::ptrdiff_t>(loop.random().below(waits.size())));
      if (&waits == &sends || loop.random().chance(0.5)) wait->stop.request_stop();
      waits.erase(wait);
    };
    for (int step = 0; step < 300; ++step) {
      const std::uint64_t choice = loop.random().below(6);
      if (choice < 2) {
        Wait& wait = sends.emplace_back(Wait{.item = step});
        wait.send = channel.send(step, wait.stop.get_token());
      } else if (choice < 4) {
        Wait& wait = receives.emplace_back();
        wait.receive = channel.receive(wait.stop.get_token());
      } else {
        cancel_one(choice == 4 ? sends : receives);
      }
      static_cast<void>(channel.size());  // Starts a new receive.
      while (true) {
        if (!buffer.empty() && !receives.empty()) {
          ASSERT_TRUE(receives.front().receive.fulfilled());
          ASSERT_EQ(loop.run_until(receives.front().receive), buffer.front());
          buffer.pop_front();
          receives.pop_front();
        } else if (!sends.empty() && (buffer.size() < capacity || !receives.empty())) {
          ASSERT_TRUE(sends.front().send.fulfilled());
          buffer.push_back(sends.front().item);
          sends.pop_front();
        } else {
          break;
        }
      }
      ASSERT_EQ(channel.size(), buffer.size());
      for (const Wait& wait : sends) ASSERT_FALSE(wait.send.settled());
      for (const Wait& wait : receives) ASSERT_FALSE(wait.receive.settled());
    }
  });
}

TEST(RemoteChannel, AThreadAndALoopSendWithBackpressure) {
  constexpr int count = 5000;
  tl::Loop loop;
  const tl::Channel<int> channel(4);
  std::atomic<int> sent = 0;
  const std::jthread thread([&, remote = channel.remote()] {
    for (int item = 0; item < count && remote.blocking_send(item); ++item) ++sent;
  });
  const std::jthread other([&, remote = channel.remote()] {
    tl::Loop own;
    for (int item = count; item < 2 * count; ++item, ++sent) own.run_until(remote.send(item));
  });
  std::array<int, 2> next{0, count};
  for (int received = 1; received <= 2 * count; ++received) {
    const int item = loop.run_until(channel.receive()).value();
    ASSERT_EQ(item, next.at(item < count ? 0 : 1)++);
    ASSERT_LE(sent, received + 4);
  }
}

TEST(RemoteChannel, WhatWasAcceptedArrivesThoughTheChannelClosesMeanwhile) {
  for (int round = 0; round < 200; ++round) {
    tl::Loop loop;
    const tl::Channel<int> channel(3);
    auto accepted = std::async(std::launch::async, [remote = channel.remote()] {
      int count = 0;
      while (remote.blocking_send(count)) ++count;
      return count;
    });
    loop.after(1us * round, [&] { channel.close(); });
    const std::vector<int> received = loop.run_until(drain(channel));
    ASSERT_EQ(received, first_numbers(accepted.get()));
  }
}

TEST(RemoteChannel, AStopOrTheEndOfTheLoopReleasesASender) {
  std::optional<tl::Loop> loop(std::in_place);
  const tl::Channel<int> channel(1);
  const tl::RemoteChannel<int> remote = channel.remote();
  EXPECT_TRUE(remote.try_send(0));
  EXPECT_FALSE(remote.try_send(1));
  std::stop_source stop;
  const auto cancelled = remote.send(2, stop.get_token());
  auto stopped =
      std::async(std::launch::async, [&] { return remote.blocking_send(3, stop.get_token()); });
  auto outlasting = std::async(std::launch::async, [&] { return remote.blocking_send(4); });
  loop->after(5ms, [&] { stop.request_stop(); });
  EXPECT_EQ(failure_of(*loop, cancelled).code(), std::errc::operation_canceled);
  EXPECT_FALSE(stopped.get());
  loop.reset();
  EXPECT_FALSE(outlasting.get());
  EXPECT_TRUE(remote.closed());
}

TEST(RemoteChannel, KeepsTheLoopAliveOnlyWhileAReceiveWaitsForIt) {
  tl::Loop loop;
  const tl::Channel<int> channel(1);
  tl::RemoteChannel<int> remote = channel.remote();
  loop.run();
  const auto waiting = channel.receive();
  EXPECT_THAT(to_string(loop.keeping_alive()), HasSubstr("receive from a Channel at " + here(-1)));
  const std::jthread thread([last = std::move(remote)] { std::this_thread::sleep_for(5ms); });
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST(RemoteChannel, ClosesWithAnErrorBehindItsItems) {
  tl::Loop loop;
  const tl::Channel<int> channel(2);
  const std::jthread thread([remote = channel.remote()] {
    EXPECT_TRUE(remote.blocking_send(1));
    remote.close(std::runtime_error("planted"));
  });
  EXPECT_EQ(loop.run_until(channel.receive()), 1);
  EXPECT_EQ(error_of([&] { loop.run_until(channel.receive()); }), "planted");
}

}  // namespace
