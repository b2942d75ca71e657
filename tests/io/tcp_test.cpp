// What only real sockets show: lingering, the end of a loop, and the ways of connecting.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <future>

#include "support/fixtures.hpp"
#include "system/connector.hpp"

namespace {

using tl::detail::Descriptor;

tl::detail::Endpoint loopback(std::uint16_t port, const char* host = "127.0.0.1") {
  return tl::detail::look_up({host, port}, true).endpoints.at(0);
}

Descriptor dial(std::uint16_t port) {
  Descriptor made(socket(AF_INET, SOCK_STREAM, 0));
  tl::detail::Endpoint place = loopback(port);
  EXPECT_EQ(connect(made.get(), place.get(), place.size), 0);
  return made;
}

/// A stream, and a blocking socket at its other end.
struct Connection {
  explicit Connection(tl::Loop& loop) : io(loop) {
    peer = dial(listener.address().port);
    stream = loop.run_until(listener.accept());
    listener.unref();
  }

  tl::Io io;
  tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
  Descriptor peer;
  tl::Stream stream;
};

/// Reads slowly to the end, and keeps sending. Gives -1 after an error.
long read_and_chatter(int socket) {
  std::array<char, 65'536> buffer{};
  long total = 0;
  for (ssize_t count = 1; count != 0; total += count) {
    std::this_thread::sleep_for(2ms);
    send(socket, "k", 1, MSG_NOSIGNAL);
    count = recv(socket, buffer.data(), buffer.size(), 0);
    if (count < 0) return -1;
  }
  return total;
}

TEST(Cost64ByteEcho, ATokenAndATimeoutAddAtMostOneAllocation) {
  if (tl::detail::heap_bypassed) GTEST_SKIP() << "AddressSanitizer must see every allocation";
  tl::Loop loop;
  const Connection connection(loop);
  const std::stop_source source;
  const auto read = [&](const std::stop_token& stop) { return connection.stream.read(64, stop); };
  std::array<char, 64> message{};
  const auto allocations_of = [&](const std::function<tl::Promise<std::string>()>& start_read,
                                  const std::stop_token& stop) {
    std::size_t before = 0;
    for (int round = 0; round < 10; ++round) {
      before = counters::allocations();
      tl::Promise<std::string> reading = start_read();
      send(connection.peer.get(), message.data(), message.size(), 0);
      loop.run_until(connection.stream.write(loop.run_until(std::move(reading)), stop));
      EXPECT_EQ(recv(connection.peer.get(), message.data(), message.size(), 0), 64);
    }
    return counters::allocations() - before;
  };
  const std::stop_token stop = source.get_token();
  EXPECT_EQ(allocations_of([&] { return read({}); }, {}), 1);
  EXPECT_EQ(allocations_of([&] { return read(stop); }, stop), 1);
  EXPECT_LE(allocations_of([&] { return tl::with_timeout(read, 1h, stop); }, stop), 2);
}

TEST(Lingering, APeerThatGoesOnReadingGetsEverythingHoweverTheLoopEnds) {
  for (const std::string ending : {"run", "shutdown", "destruction"}) {
    Descriptor peer;
    std::future<long> got;
    {
      tl::Loop loop;
      Connection connection(loop);
      peer = std::move(connection.peer);
      got = std::async(std::launch::async, read_and_chatter, peer.get());
      loop.run_until(connection.stream.write(std::string(3'000'000, 'x')));
      connection.stream = {};
      if (ending == "run") loop.run();
      if (ending == "shutdown") loop.shutdown({.mode = tl::ShutdownMode::discard, .deadline = 60s});
    }
    EXPECT_EQ(got.get(), 3'000'000) << ending;
  }
}

/// Listens at a free port of loopback, which it puts in `place`.
Descriptor listen_somewhere(tl::detail::Endpoint& place) {
  Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  place = loopback(0);
  EXPECT_EQ(bind(listener.get(), place.get(), place.size), 0);
  EXPECT_EQ(listen(listener.get(), 1), 0);
  getsockname(listener.get(), place.get(), &place.size);
  return listener;
}

[[noreturn]] void write_close_and_exit(std::uint16_t port) {
  tl::Loop loop;
  tl::Io io(loop);
  const tl::Stream stream = loop.run_until(tl::TcpNetwork(io).connect("127.0.0.1", port));
  loop.run_until(stream.write(std::string(3'000'000, 'x')));
  loop.run_until(stream.close());
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

TEST(Lingering, APeerThatGoesOnReadingGetsEverythingThoughTheProcessExits) {
  tl::detail::Endpoint place;
  const Descriptor listener = listen_somewhere(place);
  const pid_t child = fork();
  if (child == 0) write_close_and_exit(place.address().port);
  const Descriptor peer(accept(listener.get(), nullptr, nullptr));
  EXPECT_EQ(read_and_chatter(peer.get()), 3'000'000);
  waitpid(child, nullptr, 0);
}

TEST(Lingering, AnExitResetsAStreamThatItCutsShort) {
  tl::detail::Endpoint place;
  const Descriptor listener = listen_somewhere(place);
  const pid_t child = fork();
  if (child == 0) {
    tl::Loop loop;
    tl::Io io(loop);
    loop.run_until(tl::TcpNetwork(io).connect("127.0.0.1", place.address().port))
        .send(std::string(32 << 20, 'x'));
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  }
  const Descriptor peer(accept(listener.get(), nullptr, nullptr));
  waitpid(child, nullptr, 0);
  std::string room(1 << 20, '\0');
  ssize_t count = 1;
  while (count > 0) count = recv(peer.get(), room.data(), room.size(), 0);
  EXPECT_EQ(count, -1);
}

TEST(Lingering, APeerThatTakesNothingIsResetAfterThirtySeconds) {
  const counters::VirtualSteadyClock clock(100ms);
  tl::Loop loop;
  Connection connection(loop);
  const auto written = connection.stream.write(std::string(32 << 20, 'x'));
  written.catch_error([] {});
  const tl::TimePoint start = loop.now();
  EXPECT_EQ(failure_of(loop, connection.stream.close()).code(), std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, written).code(), std::errc::timed_out);
  EXPECT_GE(loop.now() - start, 30s);
  EXPECT_EQ(send(connection.peer.get(), "k", 1, MSG_NOSIGNAL), -1);
  EXPECT_EQ(errno, ECONNRESET);
  EXPECT_FALSE(loop.run().work_remains);
}

TEST(Lingering, APeerThatHasEverythingDoesNotHoldTheLoopOrTheDescriptor) {
  const counters::VirtualSteadyClock clock(100ms);
  tl::Loop loop;
  Connection connection(loop);
  loop.run_until(connection.stream.write("bye"));
  // The pool's threads open other descriptors as they start.
  const auto open_sockets = [] {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                                 [](const auto& entry) {
                                   std::error_code closed;
                                   return entry.is_socket(closed);
                                 });
  };
  const auto before = open_sockets();
  connection.stream = {};
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  loop.run_until(tl::sleep_for(5s));
  EXPECT_EQ(open_sockets(), before - 1);
}

TEST(Lingering, AChildOfForkLeavesTheConnectionAndTheDescriptorToItsParent) {
  auto loop = std::make_unique<tl::Loop>();
  auto connection = std::make_unique<Connection>(*loop);
  loop->run_until(connection->stream.write("a"));
  pollfd hosted{loop->descriptor(), POLLIN, 0};
  loop->weak_sender().post([] {});
  const pid_t child = fork();
  if (child == 0) {
    connection.reset();
    loop.reset();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(poll(&hosted, 1, 0), 1);
  loop->run_until(connection->stream.write("b"));
  loop->run_until(connection->stream.close());
  EXPECT_EQ(read_and_chatter(connection->peer.get()), 2);
}

class Connecting : public testing::Test {
 protected:
  tl::Promise<tl::Stream> connect(std::vector<tl::detail::Endpoint> endpoints) {
    return tl::detail::connect_to({"host", 1}, std::move(endpoints), {}, {}, tl::Site::current());
  }

  tl::Loop loop;
  tl::Io io{loop};
  tl::TcpNetwork network{io};
};

TEST_F(Connecting, TheNextAddressIsTriedWhileTheFirstIsSilent) {
  // A listener whose queue is full answers nothing.
  const Descriptor silent(socket(AF_INET, SOCK_STREAM, 0));
  tl::detail::Endpoint first = loopback(0);
  ASSERT_EQ(bind(silent.get(), first.get(), first.size) + listen(silent.get(), 0) +
                getsockname(silent.get(), first.get(), &first.size),
            0);
  const Descriptor filler = dial(first.address().port);
  pollfd queued{silent.get(), POLLIN, 0};
  ASSERT_EQ(poll(&queued, 1, 10'000), 1);

  const tl::Listener second = network.listen("127.0.0.1", 0);
  const tl::TimePoint start = loop.now();
  const tl::Stream stream =
      loop.run_until(tl::with_timeout(connect({first, loopback(second.address().port)}), 60s));
  EXPECT_EQ(stream.peer().port, second.address().port);
  EXPECT_GE(loop.now() - start, 250ms);
}

TEST_F(Connecting, AClientThatRetriesNeverMeetsItself) {
  // Linux gives clients the even ports of its range in turn, so this one comes up before long.
  std::uint16_t port = 0;
  do {
    port = network.listen("127.0.0.1", 0).address().port & 0xFFFE;
  } while (error_of([&] { network.listen("127.0.0.1", port); }) != "nothing was thrown");
  for (int tries = 0; tries < (sanitized ? 100 : 30'000); ++tries)
    ASSERT_EQ(failure_of(loop, network.connect("127.0.0.1", port)).code(),
              std::errc::connection_refused);
}

TEST_F(Connecting, ALookUpWithoutDescriptorsSaysSo) {
  if (sanitized) GTEST_SKIP() << "a sanitizer needs descriptors of its own";
  loop.run_until(io.stat("."));
  const ResourceLimit none_left(RLIMIT_NOFILE, 0);
  EXPECT_EQ(failure_of(loop, network.connect("localhost", 1)).code(),
            std::errc::too_many_files_open);
}

}  // namespace
