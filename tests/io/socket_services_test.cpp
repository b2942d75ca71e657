// What a pool of connections, or a service under a supervisor, asks of its sockets.
#include <netinet/in.h>
#include <sys/socket.h>

#include "io/each_network.hpp"

namespace {

FOR_EACH_NETWORK(SocketServices);

TEST_P(SocketServices, ClosedWaitsForThePeersEndAndTakesNoBytes) {
  near.set_idle_timeout(1ms);
  const auto closed = near.closed();
  loop.run_until(far.write("farewell"));
  loop.run_until(tl::sleep_for(10ms));
  EXPECT_FALSE(closed.settled());
  EXPECT_THAT(loop.keeping_alive().at(0).what, HasSubstr("wait for the end of"));
  far.end();
  loop.run_until(closed);
  EXPECT_TRUE(near.closed().settled());
  EXPECT_EQ(loop.run_until(read_all(near)), "farewell");
}

TEST_P(SocketServices, ClosedSeesAResetBehindManyUnreadBytes) {
  for (int count = 0; count < 8; ++count) {
    loop.run_until(far.write(pattern(4000)));
    loop.run_until(tl::sleep_for(1ms));
  }
  far.reset();
  loop.run_until(near.closed());
  EXPECT_EQ(failure_of(loop, read_all(near)).code(), std::errc::connection_reset);
}

TEST_P(SocketServices, ClosedStandsBesideReadsAndEndsWithItsOwnStream) {
  EXPECT_EQ(failure_of(loop, tl::with_timeout([&] { return near.closed(); }, 1ms)).code(),
            std::errc::timed_out);
  EXPECT_THAT(loop.keeping_alive(), IsEmpty());
  const auto closed = near.closed();
  far.send("answer");
  EXPECT_EQ(loop.run_until(near.read_exactly(6)), "answer");
  EXPECT_FALSE(closed.settled());
  near = {};
  EXPECT_FALSE(failure_of(loop, closed).code());
}

TEST_P(SocketServices, ResolveReturnsAddressesThatConnect) {
  EXPECT_THAT(loop.run_until(network.resolve(host)), ElementsAre(host));
  if (GetParam() == "Ipv4") {
    EXPECT_THAT(loop.run_until(network.resolve("localhost")), testing::Contains("127.0.0.1"));
  }
  const std::system_error unknown = failure_of(loop, network.resolve(""));
  EXPECT_EQ(unknown.code(), std::errc::host_unreachable);
  EXPECT_THAT(unknown.what(), testing::StartsWith("resolve"));
}

TEST_P(SocketServices, SmallBuffersTakeFewBytes) {
  const auto taken_with = [&](std::size_t size) {
    const tl::Listener server = network.listen(host, 0, {.receive_buffer = size});
    const auto [client, accepted] = loop.run_until(tl::all(
        network.connect(host, server.address().port, {.send_buffer = size}), server.accept()));
    client.send(pattern(1'000'000));
    loop.run_until(tl::sleep_for(20ms));
    const std::size_t taken = 1'000'000 - client.queued_bytes();
    client.reset();
    return taken;
  };
  EXPECT_LT(taken_with(4096), 70'000U);
  EXPECT_GT(taken_with(200'000), 200'000U);
}

TEST_P(SocketServices, OnlyAUnixSocketHasCredentials) {
  const std::string path = "@tickloop-credentials-" + std::to_string(getpid());
  const tl::Listener server = network.listen_unix(path);
  const auto [client, accepted] =
      loop.run_until(tl::all(network.connect_unix(path), server.accept()));
  for (const tl::Stream& end : {client, accepted}) {
    EXPECT_EQ(end.peer_credentials().process, is_simulated ? 1 : getpid());
    EXPECT_EQ(end.peer_credentials().user, geteuid());
    EXPECT_EQ(end.peer_credentials().group, getegid());
  }
  EXPECT_THAT(error_of([&] { static_cast<void>(near.peer_credentials()); }),
              HasSubstr("not an open Unix socket"));
}

TEST_P(SocketServices, DatagramSocketsShareAnAddressIfBothAsk) {
  const tl::DatagramSocket first = network.bind_datagram(host, 0, {.reuse_address = true});
  const std::uint16_t port = first.local().port;
  EXPECT_THROW(network.bind_datagram(host, port), std::system_error);
  EXPECT_EQ(network.bind_datagram(host, port, {.reuse_address = true}).local().port, port);
}

TEST(RealSocketServices, WithoutReuseAddressOldConnectionsKeepThePort) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork tcp(io);
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const std::uint16_t port = listener.address().port;
  const auto ends = loop.run_until(tl::all(tcp.connect("127.0.0.1", port), listener.accept()));
  listener.close();
  EXPECT_THROW(tcp.listen("127.0.0.1", port, {.reuse_address = false}), std::system_error);
  EXPECT_EQ(tcp.listen("127.0.0.1", port).address().port, port);
}

TEST(RealSocketServices, AnInheritedListenerCanBeAdoptedAgainAndAgain) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork tcp(io);
  const tl::detail::Descriptor supervisors(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(bind(supervisors.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            0);
  EXPECT_THAT(error_of([&] { tcp.adopt_listener(dup(supervisors.get())); }),
              HasSubstr("not listening"));
  ASSERT_EQ(listen(supervisors.get(), 8), 0);
  const std::uint16_t port = tcp.adopt_listener(dup(supervisors.get())).address().port;
  // The connection is made while nobody has adopted the socket.
  loop.run_until(tcp.connect("127.0.0.1", port)).send("early");
  const tl::Listener listener = tcp.adopt_listener(dup(supervisors.get()));
  EXPECT_EQ(loop.run_until(loop.run_until(listener.accept()).read_exactly(5)), "early");
  EXPECT_EQ(failure_of(loop, tl::with_timeout(listener.accept(), 1ms)).code(),
            std::errc::timed_out);
}

}  // namespace
