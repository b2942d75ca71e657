// What the real client does with its connections and descriptors, and TLS beside timeouts and
// `exit`.
#include <dlfcn.h>

#include "support/descriptors.hpp"
#include "web/web.hpp"

namespace {
thread_local int certificate_files_opened = 0;
}

// OpenSSL finds this one first.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" FILE* fopen64(const char* path, const char* mode) {
  if (std::string_view(path).ends_with("ca.pem")) ++certificate_files_opened;
  return reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"))(path, mode);
}

namespace {

class Connections : public testing::Test {
 protected:
  /// Returns the server's end, once the head of a request has come.
  tl::Stream next_request() {
    const tl::Stream stream = loop.run_until(listener.accept());
    loop.run_until(stream.read_until("\r\n\r\n"));
    return stream;
  }

  static tl::Promise<void> answer_each(tl::Stream stream) {
    while (true) {
      const std::string head = co_await stream.read_until("\r\n\r\n");
      if (head.empty()) co_return;
      co_await tl::sleep_for(10ms);
      stream.send(ok);
    }
  }

  static constexpr std::string_view ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
  tl::Loop loop;
  tl::Io io{loop};
  tl::TcpNetwork tcp{io};
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const std::string url = "http://" + to_string(listener.address());
  const tl::HttpClient client{io, {.proxy = ""}};
};

TEST_F(Connections, AreReusedByAnyNumberOfWorkers) {
  constexpr int workers = 150;
  int accepted = 0;
  tl::Scope server;
  server.spawn([&]() -> tl::Promise<void> {
    for (; true; ++accepted) answer_each(co_await listener.accept());
  });
  const auto work = [&]() -> tl::Promise<void> {
    for (int count = 0; count < 5; ++count) {
      const tl::Response response = co_await client.fetch(url);
      co_await response.text();
    }
  };
  std::vector<tl::Promise<void>> all(workers);
  std::ranges::generate(all, std::ref(work));
  loop.run_until(tl::all(all));
  EXPECT_LE(accepted, workers);
}

TEST_F(Connections, ADownloadThatIsNotReadHoldsLittleAndLosesNothingWhenTheServerCloses) {
  for (const std::size_t size : {1'000'000U, 60'000'000U}) {
    const auto asked = client.fetch(url);
    const tl::Stream server = next_request();
    server.send("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + pattern(size));
    server.end();
    const tl::Response response = loop.run_until(asked);
    loop.run_until(tl::sleep_for(500ms));
    EXPECT_GE(server.queued_bytes() + 30'000'000, size);
    EXPECT_TRUE(loop.run_until(response.text()) == pattern(size));
  }
}

TEST_F(Connections, AnUploadThatKeepsMovingOutlastsTheTimeout) {
  constexpr std::size_t part = 256 << 10;
  constexpr std::size_t parts = 100;
  const auto asked =
      client.fetch(url, {.method = "PUT", .body = std::string(parts * part, 'x'), .timeout = 2s});
  const tl::Stream server = next_request();
  for (std::size_t count = 0; count < parts; ++count) {
    loop.run_until(server.read_exactly(part));
    loop.run_until(tl::sleep_for(30ms));
  }
  server.send(ok);
  EXPECT_EQ(loop.run_until(asked).status, 200);
}

TEST_F(Connections, AnAnswerThatCameDuringALongCallbackIsNoTimeout) {
  const auto asked = client.fetch(url, {.timeout = 1s});
  const tl::ReleasedStream server = next_request().release();
  ASSERT_EQ(write(server.descriptor(), ok.data(), ok.size()), std::ssize(ok));
  std::this_thread::sleep_for(1100ms);
  EXPECT_EQ(loop.run_until(asked).status, 200);
}

TEST_F(Connections, NoDescriptorReachesAProgramThatTheHostStarts) {
  const auto inherited = [] {
    std::vector<int> numbers;
    for (int number = 3; number < 200; ++number) {
      if (fcntl(number, F_GETFD) == 0) numbers.push_back(number);
    }
    return numbers;
  };
  const std::vector<int> before = inherited();
  const auto plain = tl::settled(client.fetch(url));
  const tl::Stream first = next_request();
  const auto secure = tl::settled(client.fetch("https://" + to_string(listener.address())));
  const tl::Stream second = loop.run_until(listener.accept());
  const auto looking_up = tl::settled(client.fetch("http://slow.test/"));
  loop.run_until(tl::sleep_for(50ms));
  EXPECT_EQ(inherited(), before);
}

TEST_F(Connections, TheLoopsThreadDoesNotLoadTheCertificates) {
  const tl::TlsContext context(showing("server"));
  const tl::HttpClient secure(io, {.ca_file = pem("ca"), .proxy = ""});
  const int before = certificate_files_opened;
  const auto asked = tl::settled(secure.fetch("https://" + to_string(listener.address())));
  loop.run_until(tl::tls_accept(loop.run_until(listener.accept()), context));
  EXPECT_EQ(certificate_files_opened, before);
  const tl::TlsContext loaded_here({.ca_file = pem("ca")});
  EXPECT_GT(certificate_files_opened, before);
}

TEST_F(Connections, ErrorsNameTheirRealCause) {
  const auto redirected = client.fetch(url);
  next_request().send(
      "HTTP/1.1 302 Found\r\nLocation: /a\r\nLocation: /b\r\nContent-Length: 0\r\nConnection: "
      "close\r\n\r\n");
  EXPECT_THAT(failure_of(loop, redirected).what(),
              AllOf(HasSubstr("Location"), HasSubstr("Protocol error")));

  const auto long_line = client.fetch(url);
  next_request().send("HTTP/1.1 200 OK\r\nLong: " + std::string(150'000, 'x') + "\r\n\r\n");
  EXPECT_EQ(failure_of(loop, long_line).code(), std::errc::message_size);

  const auto tunnelled = tl::HttpClient(io, {.proxy = url}).fetch("https://127.0.0.2/");
  next_request().send("HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n");
  const std::system_error refusal = failure_of(loop, tunnelled);
  EXPECT_EQ(refusal.code(), std::errc::permission_denied);
  EXPECT_THAT(refusal.what(), HasSubstr("the proxy answered 407"));

  if (sanitized) return;  // UBSan needs a descriptor to check a pointer.
  const ResourceLimit none(RLIMIT_NOFILE, 3);
  EXPECT_EQ(failure_of(loop, client.fetch(url)).code(), std::errc::too_many_files_open);
}

TEST_F(Connections, ATlsDownloadThatIsReadSlowlyOutlastsTheIdleTimeout) {
  const auto connecting = tcp.connect("127.0.0.1", listener.address().port);
  const auto accepting =
      tl::tls_accept(loop.run_until(listener.accept()), tl::TlsContext(showing("server")));
  const tl::Stream reader = loop.run_until(
      tl::tls_connect(loop.run_until(connecting), "localhost", tl::TlsContext(trusting())));
  const tl::Stream server = loop.run_until(accepting);
  server.set_idle_timeout(2s);
  const auto sent = tl::settled(server.write(std::string(20'000'000, 'x')));
  for (int step = 0; step < 150; ++step) {
    loop.run_until(reader.read_exactly(8192));
    loop.run_until(tl::sleep_for(20ms));
  }
  EXPECT_FALSE(sent.settled());
  server.reset();
}

void shake_hands_on_a_new_loop(const tl::TlsContext& context) {
  tl::Loop loop;
  tl::Io io(loop);
  const std::array<Descriptor, 2> ends = socket_ends();
  const auto offloaded = io.offload([] {});
  loop.run_until(tl::all(
      tl::tls_accept(tl::descriptor_stream(io, ends[0].get()), context),
      tl::tls_connect(tl::descriptor_stream(io, ends[1].get()), "localhost", context), offloaded));
}

void exit_beside_loops_that_use_tls() {
  static std::atomic<int> rounds = 0;
  const auto connect_for_ever = [](const tl::TlsContext& context) {
    for (; true; ++rounds) shake_hands_on_a_new_loop(context);
  };
  tl::TlsOptions options = showing("server");
  options.ca_file = pem("ca");
  // The first handshake fills OpenSSL's table of algorithm names. From 3.5 on, readers of that
  // table synchronise by atomics that ThreadSanitizer cannot see, so it must come before them.
  shake_hands_on_a_new_loop(tl::TlsContext(options));
  for (int count = 0; count < 3; ++count)
    std::thread(connect_for_ever, tl::TlsContext(options)).detach();
  while (rounds < 6) std::this_thread::sleep_for(1ms);
  std::exit(7);  // NOLINT(concurrency-mt-unsafe)
}

TEST(Exit, IsSafeWhileOtherLoopsUseTlsAndMakePools) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (int round = 0; round < 15; ++round)
    EXPECT_EXIT(exit_beside_loops_that_use_tls(), testing::ExitedWithCode(7), "");
}

}  // namespace
