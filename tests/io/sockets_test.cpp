// Unix sockets, datagrams, and connections that move between loops.
#include <sys/socket.h>

#include <future>

#include "io/each_network.hpp"

namespace {

FOR_EACH_NETWORK(UnixSockets);
FOR_EACH_NETWORK(Datagrams);

TEST_P(UnixSockets, CarryAStreamByPathOrAbstractName) {
  const TemporaryFolder folder;
  for (const std::string& path :
       {(folder.path() / "socket").string(), "@" + folder.path().string()}) {
    const tl::Listener server = network.listen_unix(path);
    EXPECT_THAT(error_of([&] { network.listen_unix(path); }), HasSubstr("in use"));
    auto [client, accepted] = loop.run_until(tl::all(network.connect_unix(path), server.accept()));
    EXPECT_EQ(to_string(client.peer()), path);
    const std::string text(1'000'000, 'x');
    client.send(text);
    client = {};
    EXPECT_TRUE(loop.run_until(read_all(accepted)) == text);
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  EXPECT_EQ(failure_of(loop, network.connect_unix(folder.path() / "socket")).code(),
            std::errc::no_such_file_or_directory);
}

TEST_P(UnixSockets, AConnectWaitsWhileTheBacklogIsFull) {
  const TemporaryFolder folder;
  const std::string path = folder.path() / "socket";
  const tl::Listener server = network.listen_unix(path, {.backlog = 0});
  const tl::Stream first = loop.run_until(network.connect_unix(path));
  loop.run_for(1ms);
  std::stop_source stop;
  const auto cancelled = network.connect_unix(path, stop.get_token());
  const auto second = network.connect_unix(path);
  const tl::Duration before = counters::thread_cpu_time();
  loop.run_for(200ms);
  EXPECT_LT(counters::thread_cpu_time() - before, 100ms);
  EXPECT_FALSE(second.settled());
  stop.request_stop();
  EXPECT_EQ(failure_of(loop, cancelled).code(), std::errc::operation_canceled);
  loop.run_until(server.accept());
  loop.run_until(second).send("connected");
  EXPECT_EQ(loop.run_until(loop.run_until(server.accept()).read_exactly(9)), "connected");
}

class RealSockets : public testing::Test {
 protected:
  tl::Loop loop;
  tl::Io io{loop};
  tl::TcpNetwork network{io};
  TemporaryFolder folder;
  std::string path = folder.path() / "socket";
};

TEST_F(RealSockets, AnOldListenerLeavesTheFileOfANewOne) {
  const tl::Listener old = network.listen_unix(path);
  std::filesystem::remove(path);
  const tl::Listener next = network.listen_unix(path);
  old.close();
  loop.run_until(network.connect_unix(path));
}

TEST_F(RealSockets, OnlyTheFileOfADeadSocketIsReplaced) {
  const std::string link = folder.path() / "link";
  {
    const tl::Listener dead = network.listen_unix(path);
    std::filesystem::create_hard_link(path, link);
  }
  const tl::Listener revived = network.listen_unix(link);
  EXPECT_THAT(error_of([&] { network.listen_unix(folder.file("text", "")); }), HasSubstr("in use"));
  EXPECT_THAT(error_of([&] { network.listen_unix(std::string(200, 'x')); }),
              HasSubstr("107 bytes"));
}

TEST_F(RealSockets, AConnectionMovesToAnotherLoopWithItsBufferedBytes) {
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  const auto [client, accepted] = loop.run_until(
      tl::all(network.connect("127.0.0.1", listener.address().port), listener.accept()));
  client.send("route\nrest");
  EXPECT_EQ(loop.run_until(accepted.read_until("\n")), "route\n");
  const std::string large(20'000'000, 'x');
  accepted.send(large);
  const std::jthread other([released = accepted.release()] {
    tl::Loop own;
    tl::Io own_io(own);
    const tl::Stream stream = tl::TcpNetwork(own_io).adopt(released);
    own.run_until(tl::copy(stream, stream));
  });
  client.end();
  EXPECT_TRUE(loop.run_until(read_all(client)) == large + "rest");
  EXPECT_EQ(failure_of(loop, accepted.read()).code(), std::errc::bad_file_descriptor);
}

TEST_F(RealSockets, AdoptTakesOnlyAConnectedStreamSocket) {
  std::array<int, 2> pair{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  network.adopt(pair[0]).send("hello");
  EXPECT_EQ(loop.run_until(read_all(network.adopt(pair[1]))), "hello");
  EXPECT_THAT(error_of([&] { network.adopt(socket(AF_INET, SOCK_STREAM, 0)); }),
              HasSubstr("not connected"));
  EXPECT_THAT(error_of([&] { network.adopt(socket(AF_INET, SOCK_DGRAM, 0)); }),
              HasSubstr("wrong type"));
  EXPECT_THAT(error_of([&] { network.adopt(-1); }), HasSubstr("Bad file"));
}

TEST_F(RealSockets, AnIdleConnectionTakesUnderTwoKibibytes) {
  if (sanitized) GTEST_SKIP() << "the loop's heap is bypassed";
  constexpr std::int64_t pairs = 400;
  const auto serve = [](tl::Stream stream) -> tl::Promise<void> {
    stream.send(std::string(20'000, 'x') + "\n");
    co_await stream.read_until("\n");
    co_await stream.read_until("\n");
  };
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  std::int64_t before = 0;
  for (int count = -10; count < pairs; ++count) {
    if (count == 0) before = counters::live_bytes();  // The loop's heap has its first slabs by now.
    const auto [one, other] = loop.run_until(
        tl::all(network.connect("127.0.0.1", listener.address().port), listener.accept()));
    serve(one), serve(other);
  }
  loop.run_for(50ms);
  EXPECT_LT((counters::live_bytes() - before) / (2 * pairs), 2048);
}

TEST_P(Datagrams, AreNotStarvedByAnArgumentThatIsAlwaysReady) {
  const tl::DatagramSocket socket = network.bind_datagram(host, 0);
  loop.run_until(socket.send_to("hello", socket.local()));
  std::string got;
  for (int round = 0; round < 2000 && got.empty(); ++round) {
    loop.run_until(tl::sleep_for(1ms));
    got = loop.run_until(
                  tl::race(socket.receive(), tl::Promise<tl::Datagram>::resolve(tl::Datagram())))
              .bytes;
  }
  EXPECT_EQ(got, "hello");

  using Batch = std::vector<tl::Datagram>;
  loop.run_until(socket.send_to("again", socket.local()));
  Batch batch;
  for (int round = 0; round < 2000 && batch.empty(); ++round) {
    loop.run_until(tl::sleep_for(1ms));
    batch = loop.run_until(tl::race(socket.receive_batch(), tl::Promise<Batch>::resolve(Batch())));
  }
  EXPECT_EQ(batch.at(0).bytes, "again");
}

TEST_P(Datagrams, ArriveWholeWithTheirSenderOrSayThatTheyWereCut) {
  const tl::DatagramSocket sender = network.bind_datagram(host, 0);
  const tl::DatagramSocket receiver = network.bind_datagram(host, 0, {.max_bytes = 4});
  for (const std::string bytes : {"", "four", "longer"}) {
    loop.run_until(sender.send_to(bytes, receiver.local()));
    const tl::Datagram datagram = loop.run_until(receiver.receive());
    EXPECT_EQ(datagram.bytes, bytes.substr(0, 4));
    EXPECT_EQ(datagram.truncated, bytes.size() > 4);
    EXPECT_EQ(datagram.from, sender.local());
  }
  EXPECT_EQ(failure_of(loop, sender.send_to(std::string(70'000, 'x'), receiver.local())).code(),
            std::errc::message_size);
  EXPECT_EQ(failure_of(loop, sender.send("x")).code(), std::errc::destination_address_required);
  EXPECT_THAT(error_of([&] { network.bind_datagram(host, sender.local().port); }),
              HasSubstr("in use"));
}

TEST_P(Datagrams, ABurstLosesNoneToRacesOrTimeouts) {
  const tl::DatagramSocket socket = network.bind_datagram(host, 0);
  EXPECT_EQ(failure_of(loop, tl::with_timeout(socket.receive(), 1ms)).code(), std::errc::timed_out);
  for (int count = 0; count < 100; ++count) socket.send_to(std::to_string(count), socket.local());
  std::set<std::string> received;
  for (int count = 0; count < 40; ++count)
    received.insert(loop.run_until(tl::race(socket.receive(), socket.receive())).bytes);
  loop.run_until(tl::select(tl::Promise<void>::resolve(), socket.receive_batch()));
  std::vector<tl::Datagram> batch;
  for (std::size_t count = 40; count < 100; count += batch.size()) {
    batch = loop.run_until(socket.receive_batch(std::move(batch)));
    for (const tl::Datagram& datagram : batch) received.insert(datagram.bytes);
  }
  EXPECT_EQ(received.size(), 100);
}

TEST_P(Datagrams, AConnectedSocketHearsOnceOfAClosedPortAndGoesOn) {
  const tl::DatagramSocket socket = network.bind_datagram(host, 0);
  const tl::Address closed = network.bind_datagram(host, 0).local();
  socket.connect(closed.host, closed.port);
  loop.run_until(socket.send("anybody?"));
  EXPECT_EQ(failure_of(loop, socket.receive()).code(), std::errc::connection_refused);
  const tl::Duration before = counters::thread_cpu_time();
  EXPECT_EQ(failure_of(loop, tl::with_timeout(socket.receive(), 100ms)).code(),
            std::errc::timed_out);
  EXPECT_LT(counters::thread_cpu_time() - before, 50ms);

  // Here a send meets the refusal of the one before, and must neither fail nor hide it.
  loop.run_until(socket.send("anybody?"));
  loop.run_until(tl::sleep_for(20ms));
  const tl::DatagramSocket server = network.bind_datagram(host, closed.port);
  loop.run_until(socket.send("now?"));
  EXPECT_EQ(loop.run_until(server.receive()).bytes, "now?");
  EXPECT_EQ(failure_of(loop, socket.receive()).code(), std::errc::connection_refused);
}

TEST_P(Datagrams, APeerThatHasGoneFailsNothingOnAnUnconnectedSocket) {
  const tl::DatagramSocket socket = network.bind_datagram(host, 0);
  const tl::Address gone = network.bind_datagram(host, 0).local();
  loop.run_until(socket.send_to("anybody?", gone));
  loop.run_until(tl::sleep_for(5ms));
  loop.run_until(socket.send_to("me", socket.local()));
  EXPECT_EQ(loop.run_until(socket.receive()).bytes, "me");
}

TEST_P(Datagrams, AGroupReachesEachMemberUntilItLeaves) {
  if (GetParam() == "Ipv6") GTEST_SKIP() << "loopback has no route for IPv6 groups";
  const tl::DatagramSocket first = network.bind_datagram("0.0.0.0", 0, {.reuse_port = true});
  const tl::Address group{"239.255.7.7", first.local().port};
  const tl::DatagramSocket second =
      network.bind_datagram("0.0.0.0", group.port, {.reuse_port = true});
  for (const auto& member : {first, second}) member.join_group(group.host, "lo");
  first.send_to("both", group);
  EXPECT_EQ(std::get<1>(loop.run_until(tl::all(first.receive(), second.receive()))).bytes, "both");
  second.leave_group(group.host, "lo");
  first.send_to("one", group);
  EXPECT_EQ(loop.run_until(first.receive()).bytes, "one");
  EXPECT_EQ(failure_of(loop, tl::with_timeout(second.receive(), 10ms)).code(),
            std::errc::timed_out);
}

TEST(SimulatedDatagrams, AreLostDoubledAndReorderedByTheSeed) {
  const auto run = [](std::uint64_t seed) {
    tl::Loop loop({.clock = tl::Clock::simulated, .seed = seed});
    tl::Io io(loop);
    tl::SimulatedNetwork network(io, {.link = {.loss = 0.2, .duplication = 0.2}});
    const tl::DatagramSocket from = network.add_host("a").bind_datagram("*", 0);
    const tl::DatagramSocket to = network.add_host("b").bind_datagram("*", 53);
    for (int count = 0; count < 100; ++count) from.send_to(std::to_string(count), to.local());
    std::vector<int> received;
    while (const auto datagram =
               loop.run_until(tl::settled(tl::with_timeout(to.receive(), 1s))).value)
      received.push_back(std::stoi(datagram->bytes));
    return received;
  };
  const std::vector<int> received = run(1);
  const std::set<int> distinct(received.begin(), received.end());
  EXPECT_LT(distinct.size(), 100);
  EXPECT_GT(received.size(), distinct.size());
  EXPECT_FALSE(std::ranges::is_sorted(received));
  EXPECT_EQ(run(1), received);
  EXPECT_NE(run(2), received);
}

}  // namespace
