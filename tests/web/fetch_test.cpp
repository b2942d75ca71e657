// One suite for the real client and for a simulated host's, and then what only the real one can
// meet.
#include <dlfcn.h>
#include <netdb.h>

#include <semaphore>

#include "web/web.hpp"

namespace {

std::binary_semaphore lookup_began(0);

}  // namespace

// libcurl finds this one first. Looking up "slow.test" never ends, and asks nobody.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  if (name != nullptr && std::string_view(name) == "slow.test") {
    lookup_began.release();
    std::this_thread::sleep_for(1h);
  }
  return reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"))(name, service,
                                                                                   hints, found);
}

namespace {

tl::Promise<tl::HttpReply> handle(tl::HttpRequest request) {
  const std::size_t mark = request.target.find('?');
  const std::string path = request.target.substr(0, mark);
  const std::string query = request.target.substr(mark + 1);
  tl::HttpReply reply;
  if (path == "/never") co_await tl::sleep_for(1h);
  if (path == "/bytes") {
    reply.body = pattern(std::stoul(query));
  } else if (path.size() == 4 && path[1] == '3') {
    reply = {std::stoi(path.substr(1)), {{"Location", query}}, "moved"};
  } else if (path == "/circle") {
    reply = {302, {{"Location", "circle"}}};
  } else {
    reply = {path == "/echo" ? 200 : 404,
             {{"X-Twice", "1"}, {"x-twice", "2"}},
             request.method + " " + request.body};
    for (const char* name : {"authorization", "cookie", "x-key", "accept-language"})
      reply.body += tl::header(request.headers, name).value_or("");
  }
  co_return reply;
}

class HttpFixture {
 protected:
  explicit HttpFixture(bool is_simulated)
      : loop({.clock = is_simulated ? tl::Clock::simulated : tl::Clock::steady}) {}

  /// Gives the origin of a real server, which gives each connection to `converse`.
  std::string serve(std::function<tl::Promise<void>(tl::Stream)> converse) {
    const tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
    listener.unref();
    servers.spawn([=, this](std::stop_token stop) -> tl::Promise<void> {
      for (;; ++connections) {
        const tl::Stream stream = co_await listener.accept(stop);
        converse(stream).catch_error([] {});
      }
    });
    return "http://" + to_string(listener.address());
  }

  static tl::Promise<void> speak_http(tl::Stream stream) {
    while (true) {
      const std::string head = co_await stream.read_until("\r\n\r\n");
      if (head.empty()) co_return;
      std::istringstream lines(head);
      tl::HttpRequest request;
      std::string line;
      std::getline(lines >> request.method >> request.target, line);
      for (std::string name; lines >> name && std::getline(lines, line);)
        request.headers.emplace_back(name.substr(0, name.size() - 1),
                                     line.substr(1, line.size() - 2));
      request.body = co_await stream.read_exactly(
          std::stoul(tl::header(request.headers, "content-length").value_or("0")));
      const auto handled = handle(request);
      const tl::HttpReply reply = co_await handled;
      std::string bytes = "HTTP/1.1 " + std::to_string(reply.status) +
                          " X\r\nContent-Length: " + std::to_string(reply.body.size());
      for (const auto& [name, value] : reply.headers)
        bytes.append("\r\n").append(name).append(": ").append(value);
      bytes += "\r\n\r\n" + (request.method != "HEAD" ? reply.body : "");
      co_await stream.write(std::move(bytes));
    }
  }

  std::string text_of(const tl::Promise<tl::Response>& response) {
    return loop.run_until(loop.run_until(response).text());
  }

  int connections = 0;
  tl::Loop loop;
  tl::Io io{loop};
  tl::SimulatedNetwork network{io, {.link = {.loss = 0.01}}};
  tl::Scope servers;
};

class Fetch : public testing::TestWithParam<std::string>, protected HttpFixture {
 protected:
  Fetch() : HttpFixture(GetParam() == "Simulated") {}

  std::string add_server(const std::string& name) {
    if (GetParam() == "Real") return serve(speak_http);
    network.add_host(name).serve_http(80, handle);
    return "http://" + name;
  }

  const tl::HttpClient client = GetParam() == "Real" ? tl::HttpClient(io, {.proxy = ""})
                                                     : network.add_host("client").http_client();
  const std::string site = add_server("site");
};

INSTANTIATE_TEST_SUITE_P(, Fetch, testing::Values("Real", "Simulated"),
                         [](const auto& each) { return each.param; });

TEST_P(Fetch, SendsAMethodHeadersAndABodyAndAStatusIsNoError) {
  const tl::Response response = loop.run_until(
      client.fetch(" " + site + "/absent#part\n",
                   {.method = "put", .headers = {{"X-Key", "k"}}, .body = std::string("a\0b", 3)}));
  EXPECT_EQ(response.status, 404);
  EXPECT_EQ(response.url, site + "/absent");
  EXPECT_EQ(tl::header(response.headers, "X-TWICE"), "1, 2");
  EXPECT_EQ(loop.run_until(response.text()), std::string("PUT a\0bk", 8));
  EXPECT_EQ(text_of(client.fetch(site + "/echo", {.method = "HEAD"})), "");
  EXPECT_TRUE(
      text_of(client.fetch(site + "/echo", {.method = "POST", .body = pattern(3'000'000)})) ==
      "POST " + pattern(3'000'000));
}

TEST_P(Fetch, AWholeBodyHasALimitAndLosesNothingToIt) {
  const tl::Response response = loop.run_until(client.fetch(site + "/bytes?1000000"));
  EXPECT_EQ(failure_of(loop, response.text(999'999)).code(), std::errc::file_too_large);
  EXPECT_TRUE(loop.run_until(response.text(1'000'000)) == pattern(1'000'000));
}

TEST_P(Fetch, FollowsRedirectsAsABrowserDoesAndKeepsCredentialsAtHome) {
  const tl::RequestOptions post{.method = "POST",
                                .headers = {{"Authorization", "a"},
                                            {"Cookie", "c"},
                                            {"X-Key", "k"},
                                            {"Accept-Language", "l"}},
                                .body = "b"};
  EXPECT_EQ(text_of(client.fetch(site + "/307?/echo", post)), "POST backl");
  EXPECT_EQ(text_of(client.fetch(site + "/302?a/../echo", post)), "GET ackl");
  EXPECT_EQ(text_of(client.fetch(site + "/303?echo", {.method = "PUT", .body = "b"})), "GET ");
  EXPECT_EQ(text_of(client.fetch(
                site + "/308?" + add_server("elsewhere") + "/308?" + site + "/echo", post)),
            "POST bl");
  EXPECT_EQ(text_of(client.fetch(site + "/301?/echo", {.max_redirects = 0})), "moved");
  EXPECT_THAT(failure_of(loop, client.fetch(site + "/circle")).what(),
              HasSubstr("more than 20 redirects"));
  EXPECT_THAT(failure_of(loop, client.fetch(site + "/302?file:///absent")).what(),
              HasSubstr("not an http or https URL"));
}

TEST_P(Fetch, RefusesWhatCouldChangeTheRequest) {
  const auto refusal = [&](const std::string& url, const tl::RequestOptions& options) {
    return error_of([&] { loop.run_until(client.fetch(url, options)); });
  };
  EXPECT_THAT(refusal(site, {.headers = {{"X", "a\r\nY: b"}}}), HasSubstr("line break"));
  EXPECT_THAT(refusal(site, {.headers = {{"X\nY", "a"}}}), HasSubstr("name of a header"));
  EXPECT_THAT(refusal(site, {.headers = {{"Content-Length", "1"}}}), HasSubstr("client's own"));
  EXPECT_THAT(refusal(site, {.method = "GET /"}), HasSubstr("method"));
  EXPECT_THAT(refusal(site, {.body = "b"}), HasSubstr("cannot have a body"));
  for (const char* url :
       {"", "127.0.0.1", "ftp://127.0.0.1/", "file:///absent", "http://127.0.0.1:70000/"})
    EXPECT_THAT(refusal(url, {}), HasSubstr("not an http or https URL"));
  EXPECT_THAT(refusal("http://user:secret@127.0.0.1/", {}),
              AllOf(HasSubstr("Authorization"), testing::Not(HasSubstr("secret"))));
  EXPECT_EQ(connections, 0);
}

TEST_P(Fetch, TimesOutAndCanBeStopped) {
  const std::system_error late = failure_of(loop, client.fetch(site + "/never", {.timeout = 50ms}));
  EXPECT_EQ(late.code(), std::errc::timed_out);
  EXPECT_THAT(late.what(), HasSubstr("/never"));
  std::stop_source stop;
  loop.after(50ms, [&] { stop.request_stop(); });
  EXPECT_EQ(failure_of(loop, client.fetch(site + "/never", stop.get_token())).code(),
            std::errc::operation_canceled);
  EXPECT_EQ(failure_of(loop, client.fetch(site + "/echo", stop.get_token())).code(),
            std::errc::operation_canceled);
}

TEST(SimulatedFetch, MeetsTheFaultsOfItsLinkAndItsServer) {
  tl::Loop loop(simulated());
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  const tl::HttpClient client = network.add_host("client").http_client();
  network.add_host("api").start([](tl::Host& host) { host.serve_http(443, handle); });
  EXPECT_EQ(failure_of(loop, client.fetch("http://api/")).code(), std::errc::connection_refused);
  const tl::Response response = loop.run_until(client.fetch("https://api/bytes?1000000"));
  network.host("api").restart();
  EXPECT_TRUE(failure_of(loop, response.text()).code());
  EXPECT_TRUE(loop.run_until(client.fetch("https://api/echo")).ok());
  network.partition("client", "api");
  EXPECT_EQ(failure_of(loop, client.fetch("https://api/echo")).code(), std::errc::timed_out);
}

class RealFetch : public testing::Test, protected HttpFixture {
 protected:
  RealFetch() : HttpFixture(false) {}

  std::string serve_bytes(std::string bytes, bool then_hangs = false) {
    return serve([=](tl::Stream stream) {
      return stream.read()
          .then([=] { return stream.write(bytes); })
          .then(
              [=] { return then_hangs ? read_all(stream) : tl::Promise<std::string>::resolve(""); })
          .then([] {});
    });
  }

  const tl::HttpClient client{io, {.proxy = ""}};
};

TEST_F(RealFetch, ReusesItsConnectionAndLeavesNothingRunning) {
  const std::string site = serve(speak_http);
  for (int count = 0; count < 5; ++count)
    EXPECT_EQ(text_of(client.fetch(site + "/302?/echo")), "GET ");
  EXPECT_EQ(connections, 1);
  loop.run_until(client.fetch(site + "/bytes?5000000"));
  loop.run_until(servers.close());
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
}

TEST_F(RealFetch, ABadAnswerIsAnErrorThatNamesItsCause) {
  const std::string start =
      "HTTP/1.1 103 Early\r\nX: 0\r\n\r\nHTTP/1.1 200 OK\r\nX: 1\r\n 2\r\nContent-Length: "
      "9\r\n\r\npart";
  const tl::Response cut = loop.run_until(client.fetch(serve_bytes(start)));
  EXPECT_EQ(tl::header(cut.headers, "x"), "1 2");
  EXPECT_EQ(failure_of(loop, cut.text()).code(), std::errc::connection_reset);
  EXPECT_EQ(
      failure_of(loop,
                 loop.run_until(client.fetch(serve_bytes(start, true), {.timeout = 1s})).text())
          .code(),
      std::errc::timed_out);
  EXPECT_EQ(failure_of(loop, client.fetch(serve_bytes("HTTP/1.1 200 OK\r\nX"))).code(),
            std::errc::connection_reset);
  std::string many = "HTTP/1.1 200 OK\r\n";
  while (many.size() < 280'000) many += "X: " + std::string(1000, 'x') + "\r\n";
  EXPECT_EQ(failure_of(loop, client.fetch(serve_bytes(many))).code(), std::errc::message_size);
}

TEST_F(RealFetch, APostIsNeverSentTwice) {
  const std::string site = serve([](tl::Stream stream) {
    stream.send("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 5\r\n\r\nas is");
    return stream.read_until("second").then([stream] {});
  });
  EXPECT_EQ(text_of(client.fetch(site, {.method = "POST", .body = "first"})), "as is");
  EXPECT_EQ(failure_of(loop, client.fetch(site, {.method = "POST", .body = "second"})).code(),
            std::errc::connection_reset);
  EXPECT_THROW(tl::HttpClient(io, {.ca_file = "/"}), std::invalid_argument);
}

TEST_F(RealFetch, AStopDuringTheLookUpOfANameRejectsAtOnce) {
  std::stop_source stop;
  const auto fetched = client.fetch("http://slow.test/", stop.get_token());
  while (!lookup_began.try_acquire()) loop.run_for(1ms);
  stop.request_stop();
  EXPECT_EQ(failure_of(loop, fetched).code(), std::errc::operation_canceled);
  loop.run_until(tl::sleep_for(1ms));
}

TEST_F(RealFetch, APausedDownloadRunsNothingHoldsLittleAndLosesNothing) {
  constexpr std::size_t size = 40'000'000;
  tl::Stream server;
  const std::string site = serve([&](tl::Stream stream) { return speak_http(server = stream); });
  const tl::Response response =
      loop.run_until(client.fetch(site + "/bytes?" + std::to_string(size)));
  const tl::Monitor monitor(loop, {.on_report = [](const tl::Report&) {}});
  const auto tasks = [&] { return monitor.snapshot()[tl::Source::io].run_time.count(); };
  for (std::uint64_t before = 1; std::exchange(before, tasks()) != tasks();)
    loop.run_until(tl::sleep_for(300ms));
  EXPECT_GT(server.queued_bytes(), size / 2);
  EXPECT_TRUE(loop.run_until(response.text()) == pattern(size));
}

TEST(RealFetchLifetime, AResponseAndAClientMayOutliveTheirLoop) {
  std::optional<tl::HttpClient> client;
  tl::Response response;
  {
    tl::Loop loop;
    tl::Io io(loop);
    const tl::Listener listener = tl::TcpNetwork(io).listen("127.0.0.1", 0);
    client.emplace(io, tl::HttpOptions{.proxy = ""});
    const auto fetched = client->fetch("http://" + to_string(listener.address()));
    const tl::Stream server = loop.run_until(listener.accept());
    server.send("HTTP/1.1 200 OK\r\n\r\npart");
    response = loop.run_until(fetched);
    std::ignore = client->fetch("http://" + to_string(listener.address()));
  }
  EXPECT_EQ(response.status, 200);
}

}  // namespace
