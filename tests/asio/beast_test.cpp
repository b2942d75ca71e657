// Boost.Beast, on every network.
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>
#include <tickloop/asio.hpp>

#include "io/each_network.hpp"

namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using WebSocket = beast::websocket::stream<tl::AsioStream, false>;

tl::Promise<std::string> read_request(tl::Stream stream, tl::Duration limit = 1h) {
  tl::AsioStream source(std::move(stream));
  beast::flat_buffer buffer;
  http::request<http::string_body> request;
  co_await tl::with_timeout(http::async_read(source, buffer, request, tl::use_promise), limit);
  co_return std::string(request.target()) + ' ' + request.body();
}

tl::Promise<std::string> echo_messages(tl::Stream stream) {
  WebSocket socket{tl::AsioStream(std::move(stream))};
  try {
    co_await socket.async_accept(tl::use_promise);
    for (beast::flat_buffer message;; message.clear()) {
      co_await socket.async_read(message, tl::use_promise);
      co_await socket.async_write(message.data(), tl::use_promise);
    }
  } catch (const std::system_error& error) {
    if (error.code() != beast::error_code(beast::websocket::error::closed)) throw;
  }
  co_return socket.reason().reason.c_str();
}

FOR_EACH_NETWORK(Beast);

TEST_P(Beast, ReadsARequestThatComesInPieces) {
  const auto request = read_request(far);
  for (const char* piece : {"POST /a HT", "TP/1.1\r\nContent-Length: 4\r", "\n\r\nbo", "dy"})
    loop.run_until(near.write(piece).then([] { return tl::sleep_for(1ms); }));
  EXPECT_EQ(loop.run_until(request), "/a body");
}

TEST_P(Beast, EchoesWebSocketMessagesAndClosesCleanly) {
  const auto server = echo_messages(std::move(far));
  WebSocket client{tl::AsioStream(std::move(near))};
  loop.run_until(client.async_handshake("host", "/", tl::use_promise));
  for (const std::size_t size : {0U, 5U, 300'000U}) {
    const std::string sent = pattern(size);
    beast::flat_buffer got;
    loop.run_until(client.async_write(boost::asio::buffer(sent), tl::use_promise));
    loop.run_until(client.async_read(got, tl::use_promise));
    EXPECT_TRUE(beast::buffers_to_string(got.data()) == sent);
  }
  loop.run_until(client.async_close("enough", tl::use_promise));
  EXPECT_EQ(loop.run_until(server), "enough");
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST_P(Beast, ATimeoutReachesTheReadUnderAComposedOperation) {
  near.send("GET");
  const auto serve = [&] { return echo_messages(far); };
  EXPECT_EQ(failure_of(loop, tl::with_timeout(serve, 10ms)).code(), std::errc::timed_out);
  near.send("later");
  EXPECT_EQ(loop.run_until(far.read_exactly(5)), "later");
}

// AddressSanitizer would see a step that ran after its parser had been destroyed.
TEST_P(Beast, NoStepRunsOnceItsCallerHasGone) {
  near.send("GET");
  EXPECT_EQ(failure_of(loop, read_request(far, 10ms)).code(), std::errc::timed_out);
  {
    tl::Scope scope;
    scope.spawn([&] { return read_request(far); });
    near.send("GET");
    loop.run_until(tl::sleep_for(10ms));
  }
  near.send("GET /whole HTTP/1.1\r\n\r\n");
  EXPECT_EQ(loop.run_until(read_request(far)), "/whole ");
  loop.run();
  EXPECT_THAT(loop.waiters(), IsEmpty());
  read_request(far);  // The end of the loop destroys this one.
}

TEST_P(Beast, ItsOwnTimerClosesASilentStream) {
  WebSocket socket{tl::AsioStream(std::move(far))};
  socket.set_option(beast::websocket::stream_base::timeout{10ms, 1h, false});
  EXPECT_EQ(failure_of(loop, socket.async_accept(tl::use_promise)).code(),
            beast::error_code(beast::error::timeout));
  EXPECT_EQ(loop.run_until(near.read()), "");
}

TEST(BeastInASimulation, SurvivesLossAndACrashAndRepeatsItself) {
  const auto length_of = [](std::uint64_t seed) {
    tl::Loop loop({.clock = tl::Clock::simulated, .seed = seed});
    tl::Io io(loop);
    tl::SimulatedNetwork network(
        io, {.link = {.latency = tl::Latency::uniform(1ms, 9ms), .loss = 0.1}});
    tl::Host& server = network.add_host("server");
    server.start([](tl::Host& host) -> tl::Promise<void> {
      const tl::Listener listener = host.listen("*", 80);
      while (true) echo_messages(co_await listener.accept());
    });
    tl::Host& browser = network.add_host("browser");
    const std::string sent = pattern(20'000);
    for (int run = 0; run < 2; ++run) {
      WebSocket client{tl::AsioStream(loop.run_until(browser.connect("server", 80)))};
      beast::flat_buffer got;
      loop.run_until(client.async_handshake("server", "/", tl::use_promise));
      loop.run_until(client.async_write(boost::asio::buffer(sent), tl::use_promise));
      EXPECT_EQ(loop.run_until(client.async_read(got, tl::use_promise)), sent.size());
      server.restart();
      loop.run_until(client.async_write(boost::asio::buffer(sent), tl::use_promise));
      EXPECT_EQ(failure_of(loop, client.async_read(got, tl::use_promise)).code(),
                std::errc::connection_reset);
    }
    return loop.now();  // The digest would have the random masks of Beast's client in it.
  };
  for (std::uint64_t seed = 1; seed <= 5; ++seed) EXPECT_EQ(length_of(seed), length_of(seed));
}

}  // namespace
