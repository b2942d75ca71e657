// What the loop does while many sockets are ready at once.
#include <poll.h>

#include "support/descriptors.hpp"

namespace {

class Bursts : public testing::TestWithParam<tl::Profile> {
 protected:
  Bursts() {
    const tl::Listener listener = tcp.listen("127.0.0.1", 0);
    while (clients.size() < 40) {
      clients.push_back(dial(listener.address().port));
      servers.push_back(loop.run_until(listener.accept()));
    }
    loop.run_for(1ms);
  }

  void ask(std::size_t count) {
    for (const Descriptor& client : std::span(clients).first(count)) send(client.get(), "?", 1, 0);
  }

  [[nodiscard]] std::size_t replies_arrived() const {
    return static_cast<std::size_t>(std::ranges::count_if(clients, [](const Descriptor& client) {
      pollfd watched{client.get(), POLLIN, 0};
      return poll(&watched, 1, 0) == 1;
    }));
  }

  /// Has each server call `handle` with its request, and runs until `count` have.
  void serve(std::size_t count, const std::function<void(const tl::Stream&)>& handle) {
    for (const tl::Stream& server : std::span(servers).first(count)) {
      server.read()
          .then([&, count, server] {
            handle(server);
            if (++handled == count) loop.stop();
          })
          .catch_error([] {});
    }
    loop.run_for(1ms);
    ask(count);
    loop.run();
  }

  tl::Loop loop{{.profile = GetParam()}};
  tl::Io io{loop};
  tl::TcpNetwork tcp{io};
  std::vector<Descriptor> clients;
  std::vector<tl::Stream> servers;
  std::size_t handled = 0;
};

INSTANTIATE_TEST_SUITE_P(, Bursts, testing::ValuesIn(all_profiles), profile_name);

TEST_P(Bursts, ALoneReplyLeavesBeforeTheNextTask) {
  std::size_t seen = 0;
  serve(1, [&](const tl::Stream& server) {
    server.send("!");
    loop.post([&] { seen = replies_arrived(); });
  });
  loop.run();
  EXPECT_EQ(seen, 1);
}

TEST_P(Bursts, AReplyWaitsForAtMostOneSlowCallback) {
  serve(40, [&](const tl::Stream& server) {
    if (handled > 20) {
      EXPECT_EQ(replies_arrived(), handled);
    }
    if (handled >= 20) busy_for(60us);
    server.send("!");
  });
}

TEST_P(Bursts, NoReplyIsLeftWhenTheLoopStops) {
  serve(40, [&](const tl::Stream& server) {
    server.send("!");
    if (handled == 3) loop.stop();
  });
  EXPECT_EQ(replies_arrived(), 4);
}

TEST_P(Bursts, AResetInALaterTaskDoesNotOvertakeAReply) {
  serve(40, [&](const tl::Stream& server) {
    server.send("!");
    loop.post([server] { server.reset(); });
  });
  loop.run();
  for (const Descriptor& client : clients) EXPECT_EQ(read_to_end(client), "!<reset>");
}

TEST_P(Bursts, NodesPollPhaseRunsItsSocketsBeforeLaterCompletions) {
  if (GetParam() == tl::Profile::browser) GTEST_SKIP() << "a browser has no phases";
  std::size_t handled_before_immediate = 0;
  serve(4, [&](const tl::Stream& /*server*/) {
    if (handled != 0) return;
    io.offload([] {}), io.offload([] {});
    std::this_thread::sleep_for(20ms);
    loop.set_immediate([&] { handled_before_immediate = handled; });
  });
  loop.run();
  EXPECT_EQ(handled_before_immediate, 4);
}

TEST_P(Bursts, ReadMoreDoesNotCountWhatAnEarlierReadLeft) {
  std::vector<tl::Promise<std::string>> lines(servers.size());
  std::ranges::transform(servers, lines.begin(),
                         [](const tl::Stream& server) { return server.read_until("\n"); });
  loop.run_for(1ms);
  for (const Descriptor& client : clients) send(client.get(), "a\nrest", 6, 0);
  loop.run_until(tl::all(lines));
  ask(1);
  EXPECT_EQ(loop.run_until(servers[0].read_more()), 1);
}

TEST_P(Bursts, BytesThatWereReadAheadStayWithTheStream) {
  std::stop_source stop;
  std::vector<tl::Promise<tl::Settled<std::string>>> reads;
  const auto cancel_the_rest = [&](std::string bytes) {
    stop.request_stop();
    return bytes;
  };
  reads.reserve(servers.size());
  for (const tl::Stream& server : servers)
    reads.push_back(tl::settled(server.read(stop.get_token()).then(cancel_the_rest)));
  loop.run_for(1ms);
  ask(40);
  for (std::size_t index = 0; index < servers.size(); ++index) {
    if (loop.run_until(reads[index]).value) continue;
    EXPECT_EQ(loop.run_until(tcp.adopt(servers[index].release()).read()), "?");
    ++handled;
  }
  EXPECT_EQ(handled, 39);
}

TEST_P(Bursts, BusySocketsDoNotStarveThePool) {
  bool is_done = false;
  const auto echo = [](tl::Stream stream, bool& done) -> tl::Promise<void> {
    for (int round = 0; round < 20'000; ++round) {
      stream.send(co_await stream.read());
      if (done) co_return;
    }
    throw std::runtime_error("the job's result never came");
  };
  ask(40);
  for (std::size_t index = 0; index < servers.size(); ++index) {
    echo(servers[index], is_done);
    echo(tcp.adopt(clients[index].release()), is_done);
  }
  loop.run_for(5ms);
  EXPECT_EQ(loop.run_until(io.offload([] { return 7; })), 7);
  is_done = true;
}

TEST_P(Bursts, InputThatNobodyReadsStopsWakingTheLoopAndIsNotLost) {
  pollfd watched{loop.descriptor(), POLLIN, 0};
  int wake_ups = 0;
  for (int packet = 0; packet < 50; ++packet) {
    ask(1);
    wake_ups += poll(&watched, 1, 0);
    loop.run_for(100us);
  }
  EXPECT_LT(wake_ups, 10);
  EXPECT_EQ(loop.run_until(servers[0].read_exactly(50)).size(), 50);
  const auto next = servers[0].read();
  loop.run_for(1ms);
  ask(1);
  EXPECT_EQ(loop.run_until(next), "?");
}

}  // namespace
