// Sending, framing and timeouts on every network, and on a user's own transport.
#include "io/each_network.hpp"

namespace {

FOR_EACH_NETWORK(Streams);

TEST_P(Streams, SendSaysWhenToDrainAndEverythingArrivesInOrder) {
  const tl::Bytes shared(std::string(5000, 's'));
  std::string expected;
  for (bool has_room = true; has_room;) {
    near.send("a");
    near.write("b");
    has_room = near.send(shared.slice(1000));
    expected += "ab" + std::string(4000, 's');
  }
  EXPECT_GT(near.queued_bytes(), 65'536);
  const auto received = read_all(far);
  loop.run_until(near.drain());
  EXPECT_EQ(near.queued_bytes(), 0);
  near.send(std::string("last"));
  near = {};
  EXPECT_TRUE(loop.run_until(received) == expected + "last");
}

TEST_P(Streams, ASendToAPeerThatHasGoneShowsAtTheNextDrainOrCloseAndEndsNothing) {
  far.reset();
  for (int tries = 0; tries < 1000 && near.send("x"); ++tries) loop.run_until(tl::sleep_for(1ms));
  EXPECT_FALSE(near.send("x"));
  loop.run();
  const std::error_code error = failure_of(loop, is_simulated ? near.close() : near.drain()).code();
  EXPECT_TRUE(error == std::errc::connection_reset || error == std::errc::broken_pipe) << error;
}

TEST_P(Streams, PastTheLimitTheStreamFailsAndSaysWhy) {
  near.set_limits({.max_queued = 1'000'000});
  const auto waiting = tl::settled(near.read());
  const tl::Bytes megabyte(std::string(600'000, 'x'));
  for (int count = 0; count < 50; ++count) near.send(megabyte);
  const tl::TimerId more = loop.every(100ms, [&] { near.send(megabyte); });
  loop.run_until(waiting);
  loop.clear(more);
  EXPECT_THAT(message_of(loop.run_until(waiting).reason), HasSubstr("max_queued"));
  EXPECT_EQ(near.queued_bytes(), 0);
  EXPECT_EQ(failure_of(loop, near.drain()).code(), std::errc::no_buffer_space);
  EXPECT_EQ(failure_of(loop, read_all(far)).code(), std::errc::connection_reset);
}

TEST_P(Streams, FramedReadsTakeWhatTheyAskForAndNothingWhenTheyFail) {
  near.send("one\r\ntwo\r");
  EXPECT_EQ(loop.run_until(far.read_until("\r\n")), "one\r\n");
  EXPECT_EQ(failure_of(loop, tl::with_timeout(far.read_until("\r\n"), 5ms)).code(),
            std::errc::timed_out);
  near.send("\n0123456789tail");
  near.end();
  EXPECT_EQ(failure_of(loop, far.read_until("\r\n", 4)).code(), std::errc::message_size);
  EXPECT_EQ(loop.run_until(far.read_until("\r\n", 5)), "two\r\n");
  EXPECT_EQ(loop.run_until(far.read_exactly(9)), "012345678");
  std::array<char, 1> room{};
  EXPECT_EQ(loop.run_until(far.read_into(room)), 1);
  EXPECT_EQ(room[0], '9');
  EXPECT_THAT(failure_of(loop, far.read_exactly(5)).what(), HasSubstr("ended after 4 of 5 bytes"));
  EXPECT_EQ(failure_of(loop, far.read_until("\n")).code(), std::errc::no_message_available);
  EXPECT_EQ(loop.run_until(far.read(std::stop_token())), "tail");
  EXPECT_EQ(loop.run_until(far.read_until("\n")), "");
}

TEST_P(Streams, BufferedBytesThatLoseARaceComeBackInOrder) {
  near.send("a\nb\nc\nd\n");
  near.end();
  static_cast<void>(loop.run_until(tl::settled(far.read_exactly(100))));
  EXPECT_EQ(loop.run_until(tl::race(
                std::vector{far.read_until("\n"), far.read_until("\n"), far.read_exactly(3)})),
            "a\n");
  EXPECT_EQ(loop.run_until(read_all(far)), "b\nc\nd\n");
}

TEST_P(Streams, AParserCanWorkInTheBuffer) {
  near.send("head body");
  near.end();
  while (loop.run_until(far.read_more()) != 0) {
  }
  EXPECT_EQ(far.buffered(), "head body");
  EXPECT_THROW(far.skip(10), std::out_of_range);
  far.skip(5);
  EXPECT_EQ(loop.run_until(far.read()), "body");
}

TEST_P(Streams, AnIdleTimeoutEndsAReadOrFailsAStuckWrite) {
  far.set_idle_timeout(20ms);
  EXPECT_THAT(failure_of(loop, far.read()).what(), HasSubstr("idle timeout"));
  far.set_idle_timeout(0ms);
  near.send("x");
  EXPECT_EQ(loop.run_until(far.read()), "x");
  far.set_idle_timeout(20ms);
  EXPECT_EQ(failure_of(loop, far.write(std::string(30'000'000, 'x'))).code(), std::errc::timed_out);
}

TEST_P(Streams, CopyJoinsTwoConnectionsWithHalfClose) {
  listener.ref();
  const auto [out, target] = loop.run_until(tl::all(connect(), listener.accept()));
  const auto proxy = tl::all(tl::copy(far, out), tl::copy(out, far));
  const std::string text(2'000'000, 'x');
  near.send(text);
  near.end();
  EXPECT_TRUE(loop.run_until(read_all(target)) == text);
  target.send("reply");
  target.end();
  EXPECT_EQ(loop.run_until(read_all(near)), "reply");
  EXPECT_EQ(loop.run_until(proxy), std::tuple(text.size(), 5));
}

TEST_P(Streams, CopyPassesOnAResetAndSoEndsAProxy) {
  listener.ref();
  const auto [out, target] = loop.run_until(tl::all(connect(), listener.accept()));
  const auto proxy = tl::all_settled(tl::copy(far, out), tl::copy(out, far));
  near.reset();
  EXPECT_EQ(failure_of(loop, read_all(target)).code(), std::errc::connection_reset);
  loop.run_until(proxy);
}

TEST_P(Streams, AnAcceptThatHasLostAChoiceLeavesItsConnectionToTheNext) {
  listener.ref();
  const tl::Promise<tl::Stream> loser = listener.accept();
  loop.run_until(tl::select(loser, tl::yield()));
  const tl::Stream client = loop.run_until(connect());
  loop.run_for(5ms);
  EXPECT_EQ(loop.run_until(listener.accept()).peer(), client.local());
}

TEST_P(Streams, ClosingAListenerResetsTheConnectionThatALostAcceptLeft) {
  const tl::Stream client = loop.run_until(connect());
  loop.run_until(tl::sleep_for(5ms));
  ASSERT_EQ(loop.run_until(tl::select(listener.accept(), tl::Promise<void>::resolve())).index(), 1);
  loop.run_until(tl::sleep_for(5ms));
  listener.close();
  EXPECT_EQ(failure_of(loop, client.read()).code(), std::errc::connection_reset);
}

TEST_P(Streams, KnowTheirOwnAddressAndCanChooseIt) {
  EXPECT_EQ(near.local(), far.peer());
  EXPECT_EQ(far.local(), listener.address());
  const tl::Address free = network.listen(host, 0).address();
  EXPECT_EQ(loop.run_until(network.connect(host, listener.address().port, {.local = free})).local(),
            free);
}

TEST_P(Streams, ListenersShareAPortOnlyIfBothSaySoAndAStarIsEveryAddress) {
  const tl::Listener first = network.listen("*", 0, {.reuse_port = true, .keepalive = 30s});
  const std::uint16_t port = first.address().port;
  EXPECT_THAT(error_of([&] { network.listen("*", port); }), HasSubstr("in use"));
  const tl::Listener second = network.listen("*", port, {.reuse_port = true});
  std::vector<tl::Stream> clients(40);
  for (tl::Stream& client : clients) client = loop.run_until(network.connect(host, port));
  loop.run_until(tl::all(first.accept(), second.accept()));
}

TEST_P(Streams, ABusyLoopAcceptsAWaitingBatchAtOnce) {
  std::vector<tl::Stream> clients(50);
  for (tl::Stream& client : clients) client = loop.run_until(connect());
  loop.run_until(tl::sleep_for(20ms));
  int turns = 0;
  std::function<void()> busy = [&] { ++turns, loop.post(busy); };
  const auto accept_all = [&]() -> tl::Promise<void> {
    co_await listener.accept();
    turns = 0;
    for (std::size_t count = 1; count < clients.size(); ++count) co_await listener.accept();
  };
  loop.post(busy);
  loop.run_until(accept_all());
  EXPECT_EQ(turns, 0);
}

/// Takes all that it is sent, and gives `input`.
struct Recorder final : tl::Transport {
  tl::Transfer receive(std::span<char> room) override {
    if (input == "throw") throw std::runtime_error("planted");
    if (input.empty()) return {.error = EAGAIN};
    return {std::exchange(input, {}).copy(room.data(), room.size())};
  }
  tl::Transfer send(std::span<const std::string_view> pieces) override {
    on_send();
    std::string& call = calls.emplace_back();
    for (const std::string_view piece : pieces) call += piece;
    last_piece = pieces.back().data();
    return {call.size()};
  }
  int end() override { return 0; }
  void abort() noexcept override { *was_aborted = true; }
  void give(std::string bytes) { input = std::move(bytes), notify(); }

  std::string input;
  std::vector<std::string> calls;
  std::function<void()> on_send = [] {};
  const char* last_piece = nullptr;
  const std::shared_ptr<bool> was_aborted = std::make_shared<bool>();
};

class OwnTransport : public testing::Test {
 protected:
  tl::Loop loop{simulated()};
  Recorder& recorder = *new Recorder;
  tl::Stream stream{std::unique_ptr<tl::Transport>(&recorder)};
};

TEST_F(OwnTransport, WhatACheckpointQueuesLeavesInOneCallBeforeTheNextTask) {
  const tl::Bytes shared(std::string(1000, 's'));
  tl::spawn([&]() -> tl::Promise<void> {
    for (int count = 0; count < 3; ++count) {
      const std::string line = co_await stream.read_until("\n");
      count == 1 ? static_cast<void>(stream.write(line)) : static_cast<void>(stream.send(line));
    }
    stream.send(shared);
    loop.post([&] { EXPECT_EQ(recorder.calls.size(), 1); }, tl::Priority::user_blocking);
  });
  loop.after(1ms, [&] { recorder.give("a\nb\nc\n"); });
  loop.run();
  EXPECT_THAT(recorder.calls, ElementsAre("a\nb\nc\n" + std::string(1000, 's')));
  EXPECT_EQ(static_cast<const void*>(recorder.last_piece), shared.data());
}

TEST_F(OwnTransport, AWriterWithAFastPeerDoesNotStarveTheLoop) {
  bool other_ran = false;
  recorder.give("x");
  loop.run_until(tl::spawn([&]() -> tl::Promise<void> {
    co_await stream.read();
    loop.post([&] { other_ran = true; });
    for (int count = 0; count < 5; ++count) co_await stream.write("x");
    EXPECT_TRUE(other_ran);
  }));
}

TEST_F(OwnTransport, WhatItThrowsBreaksTheStream) {
  recorder.give("throw");
  EXPECT_EQ(error_of([&] { loop.run_until(stream.read()); }), "planted");
  EXPECT_EQ(error_of([&] { loop.run_until(stream.write("x")); }), "planted");
}

TEST_F(OwnTransport, IsAbortedIfItBreaksWithBytesUnsent) {
  const std::shared_ptr<bool> was_aborted = recorder.was_aborted;
  recorder.on_send = [] { throw std::runtime_error("planted"); };
  EXPECT_EQ(error_of([&] { loop.run_until(stream.write("x")); }), "planted");
  stream = {};
  EXPECT_TRUE(*was_aborted);
}

TEST_F(OwnTransport, IsNotAbortedIfItBreaksAfterItTookEveryByte) {
  const std::shared_ptr<bool> was_aborted = recorder.was_aborted;
  loop.run_until(stream.write("x"));
  recorder.give("throw");
  EXPECT_EQ(error_of([&] { loop.run_until(stream.read()); }), "planted");
  EXPECT_EQ(error_of([&] { loop.run_until(stream.end()); }), "planted");
  stream = {};
  loop.run();
  EXPECT_FALSE(*was_aborted);
}

TEST_F(OwnTransport, ACallBackIntoItsStreamIsAnError) {
  recorder.on_send = [&] { stream.reset(); };
  EXPECT_THAT(error_of([&] { loop.run_until(stream.write("x")); }), HasSubstr("its own Stream"));
}

}  // namespace
