// Timeouts and limits against peers that are slow, and sockets in a process that is short of
// things.
#include <netdb.h>

#include "io/each_network.hpp"
#include "support/descriptors.hpp"

namespace {

std::atomic<int> slow_lookups = 0;
std::atomic<bool> name_server_answers = false;

}  // namespace

// A name that ends in ".test" is 127.0.0.1, once the test lets the name server answer.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)
extern "C" int __real_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**);
extern "C" int __wrap_getaddrinfo(const char* name, const char* port, const addrinfo* hints,
                                  addrinfo** found) {
  if (!std::string_view(name).ends_with(".test") || (hints->ai_flags & AI_NUMERICHOST) != 0)
    return __real_getaddrinfo(name, port, hints, found);
  ++slow_lookups;
  name_server_answers.wait(false);
  return __real_getaddrinfo("127.0.0.1", port, hints, found);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)

namespace {

FOR_EACH_NETWORK(Peers);

TEST_P(Peers, TheLimitOfTheQueueSparesAPeerThatReads) {
  near.set_limits({.max_queued = 10'000});
  const auto got = read_all(far);
  const auto large = near.write(std::string(is_simulated ? 500'000 : 20'000'000, 'x'));
  for (int line = 0; line < 100; ++line) near.send(std::string(1000, '\n'));
  loop.run_until(tl::all(large, near.end()));
  EXPECT_EQ(loop.run_until(got).size(), is_simulated ? 600'000 : 20'100'000);
}

TEST_P(Peers, TheLimitOfTheQueueSparesAPeerThatPausesForSeconds) {
  near.set_limits({.max_queued = 1'000'000});
  for (int part = 0; part < 3; ++part) near.send(std::string(10'000'000, 'x'));
  near.end();
  loop.run_until(tl::sleep_for(3500ms));
  EXPECT_EQ(loop.run_until(read_all(far)).size(), 30'000'000);
}

TEST_P(Peers, AQueueFarPastItsLimitFailsAtOnce) {
  near.set_limits({.max_queued = 1'000'000});
  const tl::Bytes part(std::string(1'000'000, 'x'));
  for (int count = 0; count < 100; ++count) near.send(part);
  EXPECT_EQ(near.queued_bytes(), 0);
  EXPECT_EQ(failure_of(loop, near.drain()).code(), std::errc::no_buffer_space);
}

class RealPeers : public testing::Test {
 protected:
  std::uint16_t port() const { return listener.address().port; }

  tl::Loop loop;
  tl::Io io{loop, tl::WorkerPool({.file_threads = 1})};
  tl::TcpNetwork tcp{io};
  tl::Listener listener = tcp.listen("127.0.0.1", 0);
};

TEST_F(RealPeers, TheIdleTimeoutCountsWhatLeavesTheSystemsBuffer) {
  constexpr std::size_t size = 2'500'000;
  const std::jthread peer([socket = dial(port())] {
    std::array<char, 50'000> room{};
    for (std::size_t got = 0;
         got < size && recv(socket.get(), room.data(), room.size(), MSG_WAITALL) > 0;
         got += room.size())
      std::this_thread::sleep_for(70ms);
    send(socket.get(), "ok", 2, MSG_NOSIGNAL);
  });
  const tl::Stream stream = loop.run_until(listener.accept());
  stream.set_idle_timeout(2s);
  stream.send(std::string(size, 'x'));
  EXPECT_EQ(loop.run_until(stream.read()), "ok");
}

TEST(LastPoll, NoTimeoutFiresWhileItsAnswerWaitsInTheSocket) {
  constexpr std::size_t count = 300;  // More than one poll takes.
  for (const tl::Profile profile : all_profiles) {
    tl::Loop loop({.profile = profile});
    tl::Io io(loop);
    std::vector<tl::Stream> streams;
    std::vector<Descriptor> peers;
    std::vector<tl::Promise<std::string>> answers;
    for (std::size_t index = 0; index < count; ++index) {
      auto [ours, theirs] = socket_ends();
      peers.push_back(std::move(theirs));
      const tl::Stream& stream = streams.emplace_back(tl::TcpNetwork(io).adopt(ours.release()));
      if (index % 3 == 0) stream.set_idle_timeout(20ms);
      answers.push_back(index % 3 == 0   ? stream.read()
                        : index % 3 == 1 ? tl::with_timeout(stream.read(), 20ms)
                                         : tl::Promise<std::string>(tl::with_timeout(
                                               [stream] { return stream.read(); }, 20ms)));
    }
    for (const Descriptor& peer : peers) ASSERT_EQ(write(peer.get(), "ok", 2), 2);
    std::this_thread::sleep_for(30ms);
    EXPECT_THAT(loop.run_until(tl::all(answers)), testing::Each("ok"));
    peers.clear();
  }
}

TEST_F(RealPeers, AnAcceptWaitsOutAShortageOfDescriptorsAndAMonitorReportsIt) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  tl::Deferred<std::string> reported = tl::with_resolvers<std::string>();
  const tl::Monitor monitor(loop, {.on_report = [&](const tl::Report& report) {
                              if (report.cause == tl::Cause::descriptor_shortage)
                                reported.resolver.resolve(to_string(report));
                            }});
  const Descriptor client = dial(port());
  loop.run_until(tl::sleep_for(5ms));
  std::optional<ResourceLimit> none(std::in_place, RLIMIT_NOFILE, 3);
  const auto accepted = listener.accept();
  const std::string site = here(-1);
  const tl::Duration before = counters::thread_cpu_time();
  const std::string report = loop.run_until(reported.promise);
  loop.run_for(300ms);
  EXPECT_LT(counters::thread_cpu_time() - before, 100ms) << "it spins";
  none.reset();
  EXPECT_THAT(report, AllOf(HasSubstr(site), HasSubstr("free descriptor")));
  EXPECT_FALSE(accepted.settled());
  EXPECT_EQ(loop.run_until(accepted).local(), listener.address());
}

TEST_F(RealPeers, AnAdoptedSocketLingersForWhatAnEarlierStreamHasSent) {
  const Descriptor peer = dial(port());
  const std::string reply(1'000'000, 'x');
  const tl::Stream first = loop.run_until(listener.accept());
  loop.run_until(first.write(reply));
  loop.run_until(tcp.adopt(first.release()).close());
  send(peer.get(), "late", 4, MSG_NOSIGNAL);
  loop.run_until(tl::sleep_for(20ms));
  EXPECT_TRUE(read_to_end(peer) == reply);
}

TEST_F(RealPeers, IPv4PeersOfEveryInterfaceHaveIPv4Addresses) {
  const tl::Listener everywhere = tcp.listen("*", 0);
  const tl::Stream client = loop.run_until(tcp.connect("127.0.0.1", everywhere.address().port));
  const tl::Stream accepted = loop.run_until(everywhere.accept());
  EXPECT_EQ(accepted.peer(), client.local());
  EXPECT_EQ(accepted.local(), client.peer());
}

TEST_F(RealPeers, AUdpReplyLeavesFromTheAddressThatWasAsked) {
  for (const char* everywhere : {"*", "0.0.0.0"}) {
    const tl::DatagramSocket server = tcp.bind_datagram(everywhere, 0);
    std::vector<tl::DatagramSocket> clients;
    std::vector<tl::Address> senders;
    for (const char* asked : {"127.0.0.2", "127.0.0.1", "127.0.0.3"}) {
      clients.push_back(tcp.bind_datagram("127.0.0.1", 0));
      loop.run_until(clients.back().send_to("question", {asked, server.local().port}));
      senders.push_back(loop.run_until(server.receive()).from);
      EXPECT_EQ(senders.back(), clients.back().local());
    }
    std::vector<std::string> sources;
    for (std::size_t index = 0; index < clients.size(); ++index) {
      loop.run_until(server.send_to("answer", senders[index]));
      sources.push_back(loop.run_until(clients[index].receive()).from.host);
    }
    EXPECT_THAT(sources, ElementsAre("127.0.0.2", "127.0.0.1", "127.0.0.3"));
  }
}

TEST_F(RealPeers, LookUpsOfOneNameAreSharedAndTakeNoFileThread) {
  slow_lookups = 0;
  name_server_answers = false;
  const auto connect = [&] { return tcp.connect("slow.test", port()); };
  const auto patient = connect();
  while (slow_lookups == 0) std::this_thread::yield();
  for (int count = 0; count < 20; ++count)
    EXPECT_EQ(failure_of(loop, tl::with_timeout(connect, 1ms)).code(), std::errc::timed_out);
  EXPECT_EQ(loop.run_until(io.read_file("/dev/null")), "");
  const tl::Listener other = tcp.listen("127.0.0.1", 0);
  const auto elsewhere = tcp.connect("slow.test", other.address().port);
  name_server_answers = true;
  name_server_answers.notify_all();
  EXPECT_EQ(loop.run_until(patient).peer(), listener.address());
  EXPECT_EQ(loop.run_until(elsewhere).peer(), other.address());
  EXPECT_EQ(slow_lookups, 1);
}

TEST(Watches, OneWhoseDescriptorWasReopenedWorksAndOneThatWasClosedThrows) {
  tl::Loop loop;
  std::array<Descriptor, 2> ends = socket_ends();
  const auto reopen = [&] {
    const std::array<Descriptor, 2> fresh = socket_ends();
    dup3(fresh[0].get(), ends[0].get(), O_CLOEXEC);
    dup3(fresh[1].get(), ends[1].get(), O_CLOEXEC);
    ASSERT_EQ(write(ends[1].get(), "x", 1), 1);
  };
  int calls = 0;
  tl::Watch watch =
      loop.watch(ends[0].get(), tl::Interest::read, [&] { ++calls == 1 ? reopen() : loop.stop(); });
  reopen();
  watch.set_interest(tl::Interest::read);
  loop.run();
  EXPECT_EQ(calls, 2);
  ends[0] = {};
  EXPECT_THROW(watch.set_interest(tl::Interest::write), std::system_error);
}

TEST(Watches, OneWhoseCallbackClosedTheDescriptorFollowsALaterReopening) {
  tl::Loop loop;
  const PipeEnds first;
  const PipeEnds second;
  const int number = dup(first.writer.get());
  int calls = 0;
  tl::Watch watch = loop.watch(number, tl::Interest::write, [&] { ++calls, close(number); });
  loop.run();
  dup2(second.writer.get(), number);
  watch.set_interest(tl::Interest::write);
  loop.run();
  EXPECT_EQ(calls, 2);
}

}  // namespace
