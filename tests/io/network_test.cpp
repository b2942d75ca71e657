// One suite for every network, which keeps the simulated one like the real one.
#include "io/each_network.hpp"

namespace {

FOR_EACH_NETWORK(Networks);

TEST_P(Networks, BytesArriveInOrderAndEachSideEndsByItself) {
  std::string text(1'000'000, '\0');
  std::ranges::generate(text, [&] { return static_cast<char>(loop.random().next()); });
  near.write(text.substr(0, 10));
  near.write("");
  near.write(text.substr(10));
  near.end();
  EXPECT_TRUE(loop.run_until(read_all(far)) == text);
  EXPECT_EQ(loop.run_until(far.read()), "");
  EXPECT_EQ(failure_of(loop, near.write("x")).code(), std::errc::broken_pipe);

  far.write("reply");
  far = {};
  EXPECT_EQ(loop.run_until(read_all(near)), "reply");
  EXPECT_EQ(to_string(near.peer()), to_string(listener.address()));
}

TEST_P(Networks, ResultsComeAsIoAndAClosingInTheClosePhase) {
  const auto source = [&] { return loop.current_source(); };
  EXPECT_EQ(loop.run_until(near.write("ab").then(source)), tl::Source::io);
  EXPECT_EQ(loop.run_until(far.read(1).then(source)), tl::Source::io);
  EXPECT_EQ(loop.run_until(far.read(1).then(source)), tl::Source::io);
  EXPECT_EQ(loop.run_until(near.close().then(source)), tl::Source::close);
  EXPECT_EQ(loop.run_until(near.read().then(source, source)), tl::Source::pending);
}

TEST_P(Networks, AWriteWaitsForASlowReaderAndACloseForTheWrite) {
  const std::size_t size = is_simulated ? 200'000 : 40'000'000;
  const auto written = near.write(std::string(size, 'x'));
  const auto closed = near.close();
  loop.run_for(30ms);
  EXPECT_FALSE(written.settled() || closed.settled());
  EXPECT_EQ(loop.run_until(read_all(far)).size(), size);
  loop.run_until(tl::all(written, closed));
}

TEST_P(Networks, AResetStaysAReset) {
  const auto waiting = near.read();
  near.reset();
  EXPECT_EQ(failure_of(loop, waiting).code(), std::errc::operation_canceled);
  for (int again = 0; again < 2; ++again)
    EXPECT_EQ(failure_of(loop, far.read()).code(), std::errc::connection_reset);
  EXPECT_EQ(failure_of(loop, far.write("x")).code(), std::errc::connection_reset);
}

TEST_P(Networks, WritingToAPeerThatHasClosedIsAnErrorAndNoSignal) {
  loop.run_until(far.close());
  EXPECT_EQ(loop.run_until(near.read()), "");
  EXPECT_EQ(write_on(near), std::errc::broken_pipe);
}

TEST_P(Networks, WhatWasWrittenArrivesThoughThePeerSentWhatWasNeverRead) {
  const std::size_t size = is_simulated ? 200'000 : 2'000'000;
  loop.run_until(near.write("unread"));
  far.write(std::string(size, 'x'));
  far.close();
  std::size_t got = 0;
  for (std::string part = "?"; !part.empty(); got += part.size()) {
    near.write("ping").catch_error([] {});
    part = loop.run_until(near.read());
  }
  EXPECT_EQ(got, size);
}

TEST_P(Networks, AWriteThatHasBegunIsSentWholeAndOneThatHasNotIsNotSent) {
  const std::stop_source source;
  const std::size_t size = is_simulated ? 200'000 : 40'000'000;
  near.write(std::string(size, 'x'), source.get_token()).catch_error([] {});
  near.write("never", source.get_token()).catch_error([] {});
  near.end(source.get_token()).catch_error([] {});
  source.request_stop();
  near.write("!");
  near.close(source.get_token()).catch_error([] {});
  near = {};
  EXPECT_TRUE(loop.run_until(read_all(far)) == std::string(size, 'x') + "!");
}

TEST_P(Networks, AReadThatLosesAChoiceOrIsCancelledTakesNothing) {
  const auto behind_a_handler = [&] { return far.read().finally([] {}); };
  const auto in_a_coroutine = [&]() -> tl::Promise<std::string> { co_return far.read(); };
  const std::array<std::function<tl::Promise<std::string>()>, 5> ways{
      [&] { return far.read(); }, [&] { return tl::race(far.read(), far.read()); },
      [&] { return tl::with_timeout(far.read(), 1h); },
      [&] { return tl::with_timeout(behind_a_handler, 0ms); },
      [&] { return tl::with_timeout(in_a_coroutine, 0ms); }};
  for (const auto& way : ways) {
    EXPECT_EQ(failure_of(loop, tl::with_timeout(way(), 1ms)).code(), std::errc::timed_out);
    loop.run_until(near.write("x").then([] { return tl::sleep_for(2ms); }));
    EXPECT_EQ(loop.run_until(tl::with_timeout(far.read(), 10s)), "x") << &way - ways.data();
  }
  std::ignore = far.read();
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
}

TEST_P(Networks, AReadThatHasFulfilledNeverComesBack) {
  loop.run_until(near.write("one\ntwo\nthree\nfour\n"));
  loop.run_until(far.read_until("\n").catch_error([] {}));
  {
    const auto unseen = far.read_until("\n");
    EXPECT_EQ(loop.run_until(far.read_until("\n")), "three\n");
  }
  EXPECT_EQ(loop.run_until(far.read_until("\n")), "four\n");
}

TEST_P(Networks, CancelledWorkStillWritesAndEndsAndACopyResetsNothing) {
  tl::Scope scope;
  scope.spawn([&] { return tl::copy(near, near); });
  scope.cancel();
  loop.run_until(scope.join());
  scope.spawn([&] {
    const tl::Promise<void> written = near.write("last words");
    return tl::all(written, near.end());
  });
  EXPECT_EQ(loop.run_until(read_all(far)), "last words");
}

TEST_P(Networks, AWriteThatItsScopesParentTokenStopsIsNotReported) {
  std::stop_source parent;
  tl::Scope scope(parent.get_token());
  tl::Promise<void> written;
  scope.spawn(
      [&](const std::stop_token& stop) { written = near.write(std::string(30 << 20, 'x'), stop); });
  parent.request_stop();
  loop.run_until(tl::sleep_for(1ms));
  EXPECT_TRUE(written.rejected());
}

TEST_P(Networks, ATakeIsNotStarvedByAnArgumentThatIsAlwaysReady) {
  const auto wins = [&](const auto& take) {
    for (int round = 0; round < 2000; ++round) {
      if (loop.run_until(tl::select(take(), tl::Promise<void>::resolve())).index() == 0)
        return true;
      loop.run_until(tl::sleep_for(1ms));
    }
    return false;
  };
  std::array<char, 8> room{};
  near.send("a");
  EXPECT_TRUE(wins([&] { return far.read_into(room); }));
  EXPECT_EQ(room[0], 'a');
  near.send("li");
  EXPECT_TRUE(wins([&] { return far.read_more(); }));
  EXPECT_EQ(far.buffered(), "li");
  near.send("ne\n");
  near.end();
  EXPECT_TRUE(wins([&] { return far.read_until("\n"); }));
  EXPECT_TRUE(wins([&] { return far.read(); })) << "the end";
  const tl::Stream client = loop.run_until(connect());
  EXPECT_TRUE(wins([&] { return listener.accept(); }));
}

TEST_P(Networks, TheIdleTimeoutCountsAcrossReadsThatLoseAChoice) {
  far.set_idle_timeout(50ms);
  const auto heartbeat = [&]() -> tl::Promise<void> {
    for (int beat = 0; beat < 1000; ++beat) {
      const auto event = tl::select(far.read(), tl::sleep_for(5ms));
      co_await event;
    }
  };
  EXPECT_EQ(failure_of(loop, heartbeat()).code(), std::errc::timed_out);
}

TEST_P(Networks, TheLoserOfARaceTakesNothingThoughBothCouldBeServed) {
  loop.run_until(near.write("ab").then([] { return tl::sleep_for(2ms); }));
  EXPECT_EQ(loop.run_until(tl::race(far.read(1), far.read(1))), "a");
  EXPECT_EQ(loop.run_until(far.read()), "b");

  listener.ref();
  const auto [first, second] = loop.run_until(tl::all(connect(), connect()));
  loop.run_until(tl::all(first.write("x"), second.write("x"), tl::sleep_for(2ms)));
  const tl::Stream winner = loop.run_until(tl::race(listener.accept(), listener.accept()));
  EXPECT_EQ(loop.run_until(loop.run_until(listener.accept()).read()), "x");
}

TEST_P(Networks, AStopFromAnotherThreadCountsBeforeTheLoopHasHeardOfIt) {
  listener.ref();
  const tl::Stream waiting = loop.run_until(connect());
  loop.run_until(tl::all(near.write("x"), waiting.write("y"), tl::sleep_for(2ms)));
  const std::stop_source source;
  for (int count = 0; count < 1000; ++count) loop.post([] {});
  const auto outcomes =
      tl::all_settled(far.read(10, source.get_token()), listener.accept(source.get_token()),
                      tl::sleep_for(0ms, source.get_token()));
  std::jthread([&] { source.request_stop(); }).join();
  std::apply([](const auto&... each) { EXPECT_FALSE((each.fulfilled() || ...)); },
             loop.run_until(outcomes));
  EXPECT_EQ(loop.run_until(far.read()), "x");
  EXPECT_EQ(loop.run_until(loop.run_until(listener.accept()).read()), "y");
}

TEST_P(Networks, AConnectWithAStoppedTokenReachesNobody) {
  const std::stop_source source;
  source.request_stop();
  EXPECT_EQ(failure_of(loop, connect(source.get_token())).code(), std::errc::operation_canceled);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(listener.accept(), 20ms)).code(),
            std::errc::timed_out);
}

TEST_P(Networks, ListeningAndConnectingFailWithTcpsErrors) {
  const std::string address = to_string(listener.address());
  EXPECT_THAT(error_of([&] { network.listen(host, listener.address().port); }),
              AllOf(HasSubstr(address), HasSubstr("in use")));
  EXPECT_THAT(error_of([&] { network.listen("elsewhere", 0); }), HasSubstr("Cannot assign"));
  const auto accepting = listener.accept();
  listener.close();
  EXPECT_EQ(failure_of(loop, accepting).code(), std::errc::operation_canceled);
  const std::system_error refused = failure_of(loop, connect());
  EXPECT_EQ(refused.code(), std::errc::connection_refused);
  EXPECT_THAT(refused.what(), HasSubstr("connect to " + address));
  EXPECT_EQ(failure_of(loop, network.connect("", 1)).code(), std::errc::host_unreachable);
}

TEST_P(Networks, EveryWaitCanBeCancelledAndTheStreamGoesOn) {
  const std::stop_source source;
  const auto outcomes =
      tl::all_settled(far.read(10, source.get_token()), listener.accept(source.get_token()),
                      connect(source.get_token()));
  source.request_stop();
  std::apply(
      [](const auto&... each) {
        for (const auto& reason : {each.reason...})
          EXPECT_THAT(message_of(reason), HasSubstr("canceled"));
      },
      loop.run_until(outcomes));
  EXPECT_EQ(failure_of(loop, near.write("never", source.get_token())).code(),
            std::errc::operation_canceled);
  near.write("x");
  EXPECT_EQ(loop.run_until(far.read()), "x");
  EXPECT_FALSE(loop.run().work_remains);
}

TEST_P(Networks, ABusyLoopStillServesItsStreams) {
  bool got = false;
  far.read().then([&] { got = true; });
  std::function<void()> spin = [&] {
    if (GetParam() == "Simulated") loop.advance(1us);
    if (!got) loop.post(spin);
  };
  spin();
  near.write("x");
  loop.run();
  EXPECT_TRUE(got);
}

TEST_P(Networks, ShutdownNamesWhatWasOpen) {
  listener.ref();
  far.read().then([] {});
  const std::string place = here(-1);
  const std::string report = to_string(loop.shutdown({.deadline = 10ms}));
  EXPECT_THAT(report, AllOf(HasSubstr("listener on"), HasSubstr("read from"),
                            HasSubstr("a promise handler at " + place)));
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
}

TEST(Tcp, ANameIsResolvedOnThePool) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork network(io);
  const tl::Listener listener = network.listen("localhost", 0);
  EXPECT_EQ(loop.run_until(network.connect("localhost", listener.address().port)).peer().host,
            "127.0.0.1");
}

TEST_P(Networks, AStreamThatIsCutShortDoesNotLookEnded) {
  near.write(std::string(is_simulated ? 200'000 : 40'000'000, 'x')).catch_error([] {});
  near.reset();
  EXPECT_EQ(failure_of(loop, read_all(far)).code(), std::errc::connection_reset);
}

}  // namespace
