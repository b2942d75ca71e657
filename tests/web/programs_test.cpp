// Against other people's programs: nginx, curl and `openssl s_client`.
#include <netinet/in.h>

#include "support/descriptors.hpp"
#include "web/web.hpp"

namespace {

class Programs : public testing::Test {
 protected:
  struct Outcome {
    int code;
    std::string output;
    std::string errors;
  };

  tl::Promise<Outcome> run(const std::vector<std::string>& arguments,
                           const std::string& input = "") {
    const tl::ProcessOptions options{.input = tl::Stdio::pipe,
                                     .output = tl::Stdio::pipe,
                                     .errors = tl::Stdio::pipe,
                                     .environment = {{"no_proxy", "*"}}};
    return tl::start_process(io, arguments, options).then([input](const tl::Process& child) {
      child.input().send(input), child.input().close();
      return tl::all(child.wait(), read_all(child.output()), read_all(child.errors()))
          .then([child](const auto& all) {
            return Outcome{std::get<0>(all).code, std::get<1>(all), std::get<2>(all)};
          });
    });
  }

  tl::Loop loop;
  tl::Io io{loop};
  tl::TcpNetwork tcp{io};
};

TEST_F(Programs, OpenSslsClientTalksToAServerButNotBelowTls12) {
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const tl::TlsContext context(showing("server"));
  const auto talk = [&](const std::string& version) {
    const auto client =
        run({"openssl", "s_client", "-quiet", "-verify_return_error", "-CAfile", pem("ca"), version,
             "-cipher", "DEFAULT@SECLEVEL=0", "-connect", to_string(listener.address())},
            "hello\n");
    const std::string refusal = error_of([&] {
      const tl::Stream stream =
          loop.run_until(tl::tls_accept(loop.run_until(listener.accept()), context));
      stream.send(tl::tls_info(stream).version + " " + loop.run_until(stream.read_until("\n")));
    });
    const Outcome outcome = loop.run_until(client);
    return outcome.code == 0 ? outcome.output : refusal;
  };
  EXPECT_EQ(talk("-tls1_3"), "TLSv1.3 hello\n");
  EXPECT_EQ(talk("-tls1_2"), "TLSv1.2 hello\n");
  EXPECT_THAT(talk("-tls1_1"), HasSubstr("unsupported protocol"));
}

TEST_F(Programs, CurlMakesThousandsOfTlsConnectionsToAServerWithFewDescriptors) {
  constexpr int connections = sanitized ? 500 : 2000;
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const tl::TlsContext context(showing("server"));
  const auto answer = [](tl::Stream plain, tl::TlsContext settings) -> tl::Promise<void> {
    const tl::Stream stream = co_await tl::tls_accept(plain, settings);
    co_await stream.read_until("\r\n\r\n");
    stream.send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\nx");
    co_await stream.read();  // curl has closed its socket by the time that we close ours.
  };
  tl::Scope server;
  server.spawn([&]() -> tl::Promise<void> {
    while (true) answer(co_await listener.accept(), context).catch_error([] {});
  });
  const auto client = run(
      {"curl", "-sS", "--max-time", "20", "--fail-early", "--cacert", pem("ca"),
       "https://" + to_string(listener.address()) + "/[1-" + std::to_string(connections) + "]"});
  const ResourceLimit few(RLIMIT_NOFILE, static_cast<rlim_t>(open_descriptors()) + 32);
  const Outcome outcome = loop.run_until(client);
  EXPECT_EQ(outcome.errors, "");
  EXPECT_EQ(std::ranges::count(outcome.output, 'x'), connections);
}

TEST_F(Programs, CurlResumesItsSessionsUnderBothVersions) {
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const tl::TlsContext context(showing("server"));
  for (const char* version : {"1.2", "1.3"}) {
    const auto client = run({"curl", "-sS", "--max-time", "20", "--tls-max", version, "--cacert",
                             pem("ca"), "https://" + to_string(listener.address()) + "/[1-4]"});
    for (int count = 0; count < 4; ++count) {
      const tl::Stream stream =
          loop.run_until(tl::tls_accept(loop.run_until(listener.accept()), context));
      loop.run_until(stream.read_until("\r\n\r\n"));
      stream.send("HTTP/1.0 200 OK\r\n\r\n" + std::to_string(int{tl::tls_info(stream).resumed}));
    }
    EXPECT_EQ(loop.run_until(client).output, "0111");
  }
}

class Nginx : public Programs {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/sbin/nginx")) GTEST_SKIP() << "nginx is not installed";
    // This socket never listens. It only keeps the port from other tests.
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int on = 1;
    setsockopt(reserved.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    ASSERT_EQ(bind(reserved.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(reserved.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port = ntohs(address.sin_port);
    site = "https://127.0.0.1:" + std::to_string(port) + "/";
    const auto config = folder.file(
        "nginx.conf",
        "daemon off; master_process off; pid pid; events {} http { access_log off; "
        "client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; "
        "uwsgi_temp_path t; scgi_temp_path t;"
        "keepalive_timeout 200ms; server { root .; location = /post { return 200 "
        "$connection_requests; } gzip on; gzip_types *; ssl_verify_client optional; "
        "ssl_client_certificate " +
            pem("ca") +
            "; location = /who { return 200 $server_protocol,$ssl_client_s_dn; } listen unix:" +
            (folder.path() / "socket").native() + "; listen 127.0.0.1:" + std::to_string(port) +
            " ssl http2 reuseport; ssl_certificate " + pem("server") + "; ssl_certificate_key " +
            pem("server") + "; } }");
    server = loop.run_until(tl::start_process(
        io, {"/usr/sbin/nginx", "-e", "stderr", "-p", folder.path(), "-c", config}));
    for (int tries = 0; tries < 1000 && failure_of(loop, tcp.connect("127.0.0.1", port)).code();
         ++tries)
      loop.run_until(tl::sleep_for(10ms));
  }
  void TearDown() override {
    if (!server) return;
    server->kill(SIGKILL);
    loop.run_until(server->wait());
  }

  const TemporaryFolder folder;
  const std::string large = pattern(12'000'000);
  const std::array<std::filesystem::path, 2> files{folder.file("large", large),
                                                   folder.file("sm\xC3\xA4ll one", "small")};
  const tl::detail::Descriptor reserved{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t port = 0;
  std::string site;
  std::optional<tl::Process> server;
};

TEST_F(Nginx, AnswersATlsStream) {
  const tl::Stream stream = loop.run_until(tl::tls_connect(
      loop.run_until(tcp.connect("127.0.0.1", port)), "localhost", tl::TlsContext(trusting())));
  stream.send("GET /large HTTP/1.0\r\n\r\n");
  EXPECT_TRUE(loop.run_until(read_all(stream)).ends_with("\r\n\r\n" + large));
}

TEST_F(Nginx, ResumesTheSessionOfATlsStream) {
  const tl::TlsContext context(trusting());
  for (const bool is_later : {false, true, true}) {
    const tl::Stream stream = loop.run_until(
        tl::tls_connect(loop.run_until(tcp.connect("127.0.0.1", port)), "localhost", context));
    EXPECT_EQ(tl::tls_info(stream).resumed, is_later);
    stream.send("GET /post HTTP/1.0\r\n\r\n");
    EXPECT_THAT(loop.run_until(read_all(stream)), HasSubstr("200 OK"));
  }
}

TEST_F(Nginx, EveryPostIsAnsweredAcrossItsKeepAliveTime) {
  const tl::HttpClient client(io, {.ca_file = pem("ca"), .proxy = ""});
  const auto post = [&] {
    return loop.run_until(
        loop.run_until(client.fetch(site + "post", {.method = "POST", .body = "x"})).text());
  };
  EXPECT_EQ(post(), "1");
  for (const bool loop_runs : {true, false, true, false}) {
    loop_runs ? loop.run_until(tl::sleep_for(700ms)) : std::this_thread::sleep_for(700ms);
    EXPECT_EQ(post(), "1");
  }
}

TEST_F(Nginx, RequestsGetPastAnyNumberOfConnectionsThatItHasClosed) {
  const tl::HttpClient client(io, {.ca_file = pem("ca"), .proxy = ""});
  const auto post = [&] {
    return client.fetch(site + "post", {.method = "POST", .body = "x"})
        .then([](const tl::Response& response) { return response.text(); });
  };
  std::vector<tl::Promise<std::string>> burst(20);
  std::ranges::generate(burst, post);
  loop.run_until(tl::all(burst));
  loop.run_until(tl::sleep_for(700ms));
  EXPECT_EQ(loop.run_until(post()), "1");
}

TEST_F(Nginx, ALargeDownloadThatPausesArrivesWholeAndHoldsUpNoOther) {
  for (const auto& [http2, decompress] : {std::pair{false, false}, {true, false}, {true, true}}) {
    const tl::HttpClient client(
        io, {.ca_file = pem("ca"), .proxy = "", .http2 = http2, .decompress = decompress});
    const tl::Response response = loop.run_until(client.fetch(site + "large"));
    EXPECT_EQ(response.is_http2, http2);
    EXPECT_EQ(tl::header(response.headers, "content-length").has_value(), !decompress);
    std::string got;
    for (int pauses = 0; pauses < 5; ++pauses) {
      loop.run_until(tl::sleep_for(50ms));
      EXPECT_EQ(loop.run_until(client.fetch(site + "post")).status, 200);
      got += loop.run_until(response.body.read_exactly(2'000'000));
    }
    EXPECT_TRUE(got + loop.run_until(response.text()) == large);
  }
}

TEST_F(Nginx, SeesTheProtocolTheClientsCertificateAndAUnixSocket) {
  const auto who = [&](tl::HttpOptions options, const std::string& origin) {
    options.ca_file = pem("ca");
    options.proxy = "";
    return loop.run_until(loop.run_until(tl::HttpClient(io, options).fetch(origin + "who")).text());
  };
  EXPECT_EQ(who({}, site), "HTTP/1.1,");
  EXPECT_EQ(who({.http2 = true, .certificate_file = pem("client")}, site), "HTTP/2.0,CN=client");
  EXPECT_EQ(who({.certificate_file = pem("client"), .key_file = CERTIFICATES "client.key"}, site),
            "HTTP/1.1,CN=client");
  EXPECT_EQ(who({.unix_socket = folder.path() / "socket"}, "http://localhost/"), "HTTP/1.1,");
  EXPECT_THAT(error_of([&] { who({.certificate_file = pem("ca")}, site); }),
              HasSubstr("has no private key"));
  EXPECT_THAT(
      error_of([&] { who({.unix_socket = folder.path() / "absent"}, "http://localhost/"); }),
      HasSubstr("No such file"));
}

TEST_F(Nginx, AnHttp2ConnectionIsReusedAndReplacedWhenItIsClosed) {
  const tl::HttpClient client(io, {.ca_file = pem("ca"), .proxy = "", .http2 = true});
  const auto post = [&] {
    return loop.run_until(
        loop.run_until(client.fetch(site + "post", {.method = "POST", .body = "x"})).text());
  };
  int reused = 0;
  for (int count = 0; count < 10; ++count) reused += post() != "1" ? 1 : 0;
  EXPECT_GT(reused, 0);
  for (const bool loop_runs : {true, false}) {
    loop_runs ? loop.run_until(tl::sleep_for(700ms)) : std::this_thread::sleep_for(700ms);
    EXPECT_EQ(post(), "1");
  }
}

TEST_F(Programs, FetchUnpacksGzipOnlyIfAskedAndCountsItsLimitAfterwards) {
  const auto gzip = [&](const std::string& command) {
    return loop.run_until(run({"sh", "-c", command + " | gzip"})).output;
  };
  const tl::Listener listener = tcp.listen("127.0.0.1", 0);
  const auto fetch = [&](const std::string& body, bool decompress = true) {
    const auto response = tl::HttpClient(io, {.proxy = "", .decompress = decompress})
                              .fetch("http://" + to_string(listener.address()));
    const tl::Stream server = loop.run_until(listener.accept());
    EXPECT_EQ(loop.run_until(server.read_until("\r\n\r\n")).find("gzip") != std::string::npos,
              decompress);
    server.send("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: " +
                std::to_string(body.size()) + "\r\n\r\n" + body);
    return loop.run_until(response);
  };
  const std::string word = gzip("printf word");
  EXPECT_EQ(loop.run_until(fetch(word, false).text()), word);
  EXPECT_EQ(loop.run_until(fetch(word + word).text()), "wordword");
  EXPECT_EQ(loop.run_until(fetch("").text()), "");
  EXPECT_EQ(failure_of(loop, fetch(word.substr(0, word.size() - 1)).text()).code(),
            std::errc::connection_reset);
  EXPECT_EQ(failure_of(loop, fetch("not gzip").text()).code(), std::errc::protocol_error);
  std::string wrong_sum = word;
  wrong_sum[word.size() - 8] ^= 1;
  EXPECT_EQ(failure_of(loop, fetch(wrong_sum).text()).code(), std::errc::protocol_error);

  const tl::Response zeros = fetch(gzip("head -c 20000000 /dev/zero"));
  EXPECT_EQ(failure_of(loop, zeros.text(1'000'000)).code(), std::errc::file_too_large);
  EXPECT_LT(zeros.body.buffered().size(), 2'000'000U);
  EXPECT_EQ(loop.run_until(zeros.text()).size(), 20'000'000U);
}

TEST_F(Nginx, ExampleFetchPrintsInOrderAndFailsLoudly) {
  const std::string small = site + "sm\xC3\xA4ll one";
  const Outcome fetched = loop.run_until(
      run({EXAMPLE_FETCH, "--ca", pem("ca"), site + "large", small, site + "large"}));
  EXPECT_EQ(fetched.errors, "");
  EXPECT_TRUE(fetched.code == 0 && fetched.output == large + "small" + large);

  const Outcome absent = loop.run_until(
      run({EXAMPLE_FETCH, "--ca", pem("ca"), small, site + "absent", site + "large"}));
  EXPECT_EQ(absent.code, 1);
  EXPECT_EQ(absent.output, "small");
  EXPECT_THAT(absent.errors, HasSubstr("absent: status 404"));
  EXPECT_THAT(loop.run_until(run({EXAMPLE_FETCH, small})).errors, HasSubstr("issuer"));
}

}  // namespace
