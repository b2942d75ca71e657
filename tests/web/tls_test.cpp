#include "io/each_network.hpp"
#include "web/web.hpp"

namespace {

class Tls : public EachNetwork {
 protected:
  /// Replaces both ends by new secure ones, and gives the error of each.
  std::pair<std::system_error, std::system_error> secure(
      const tl::TlsOptions& client = trusting(), const tl::TlsOptions& server = showing("server"),
      const std::string& name = "localhost") {
    std::tie(near, far) = new_ends();
    const auto [connected, accepted] =
        loop.run_until(tl::all_settled(tl::tls_connect(near, name, tl::TlsContext(client)),
                                       tl::tls_accept(far, tl::TlsContext(server))));
    near = connected.value.value_or(tl::Stream());
    far = accepted.value.value_or(tl::Stream());
    const auto error_in = [&](const std::exception_ptr& reason) {
      return failure_of(loop,
                        reason ? tl::Promise<void>::reject(reason) : tl::Promise<void>::resolve());
    };
    return {error_in(connected.reason), error_in(accepted.reason)};
  }
};

INSTANTIATE_TEST_SUITE_P(, Tls, testing::Values("Simulated", "Ipv4", "Ipv4UnderNode"),
                         [](const auto& each) { return each.param; });

TEST_P(Tls, ClosedIsNotFooledByATicketAndTakesNoBytes) {
  secure();
  const auto closed = near.closed();
  far.send("one");
  loop.run_until(tl::sleep_for(10ms));
  EXPECT_EQ(loop.run_until(near.read_exactly(3)), "one");
  EXPECT_FALSE(closed.settled());
  far.send("two"), far.end();
  loop.run_until(closed);
  EXPECT_EQ(loop.run_until(read_all(near)), "two");
}

TEST_P(Tls, CarriesBytesBothWaysPastAHalfClose) {
  secure();
  const std::string bytes = pattern(9'000'000);
  near.send("small"), near.write(bytes), near.send(","), near.send("pieces"), near.end();
  EXPECT_TRUE(loop.run_until(read_all(far)) == "small" + bytes + ",pieces");
  far.send(bytes);
  far = {};
  EXPECT_TRUE(loop.run_until(read_all(near)) == bytes);
  EXPECT_EQ(tl::tls_info(near).version, "TLSv1.3");
  EXPECT_THROW(static_cast<void>(near.release()), std::system_error);
}

TEST_P(Tls, AWriteFulfilsOnlyWhenTheConnectionHasTakenItsRecords) {
  secure();
  std::size_t written = 0;
  std::stop_source stop;
  while (!failure_of(
              loop, tl::with_timeout(near.write(std::string(50'000, 'x'), stop.get_token()), 200ms))
              .code())
    written += 50'000;
  stop.request_stop();
  // With nothing more sent, all that was written arrives.
  const auto received = far.read_exactly(written);
  EXPECT_EQ(loop.run_until(received).size(), written);
  near.end();
  EXPECT_EQ(loop.run_until(read_all(far)).size() % 50'000, 0);
}

TEST_P(Tls, ErrorsNameTheirCause) {
  const auto expect = [](const std::system_error& error, tl::TlsError code, const char* words) {
    EXPECT_EQ(error.code(), code);
    EXPECT_THAT(error.what(), HasSubstr(words));
  };
  expect(secure(trusting(), showing("expired")).first, tl::TlsError::expired, "expired");
  expect(secure(trusting(), showing("other")).first, tl::TlsError::wrong_name, "wrong name");
  expect(secure(trusting(), showing("server"), "127.0.0.2").first, tl::TlsError::wrong_name,
         "wrong name");
  expect(secure(trusting(), showing("unknown")).first, tl::TlsError::unknown_issuer,
         "unknown issuer");
  const auto [client, server] = secure({});
  expect(client, tl::TlsError::unknown_issuer, "unknown issuer");
  expect(server, tl::TlsError::protocol, "unknown ca");
  EXPECT_FALSE(secure(trusting(), showing("server"), "127.0.0.1").first.code());
  EXPECT_FALSE(secure({.verify_server = false}, showing("expired")).first.code());
}

TEST_P(Tls, ChoosesACertificateByNameAndAProtocol) {
  const tl::TlsOptions server{.certificates = {{pem("server")}, {pem("other")}},
                              .protocols = {"h2", "http/1.1"}};
  secure({.ca_file = pem("ca"), .protocols = {"http/1.1", "h2"}}, server, "other.test");
  EXPECT_EQ(tl::tls_info(near).peer_subject, "CN=other");
  EXPECT_EQ(tl::tls_info(near).protocol, "h2");
  EXPECT_EQ(tl::tls_info(far).server_name, "other.test");
  EXPECT_THAT(secure({.ca_file = pem("ca"), .protocols = {"smtp"}}, server).first.what(),
              HasSubstr("no application protocol"));
}

TEST_P(Tls, AServerCanRequireAClientsCertificate) {
  tl::TlsOptions server = showing("server");
  server.require_client_certificate = true;
  secure(showing("client"), server);
  EXPECT_EQ(tl::tls_info(far).peer_subject, "CN=client");
  EXPECT_EQ(secure(showing("unknown"), server).second.code(), tl::TlsError::unknown_issuer);
  EXPECT_EQ(secure(trusting(), server).second.code(), tl::TlsError::protocol);
  EXPECT_THAT(failure_of(loop, near.read()).what(), HasSubstr("certificate required"));
}

TEST_P(Tls, AHandshakeHasATimeLimitAndCanBeStopped) {
  const auto silent = tl::tls_accept(
      far, tl::TlsContext({.certificates = {{pem("server")}}, .handshake_timeout = 20ms}));
  const std::system_error error = failure_of(loop, silent);
  EXPECT_EQ(error.code(), std::errc::timed_out);
  EXPECT_THAT(error.what(), HasSubstr("TLS handshake with"));
  EXPECT_EQ(loop.run_until(near.read()), "");

  std::stop_source stop;
  const auto stopped = tl::tls_connect(loop.run_until(connect()), "localhost", stop.get_token());
  loop.after(5ms, [&] { stop.request_stop(); });
  EXPECT_EQ(failure_of(loop, stopped).code(), std::errc::operation_canceled);
}

TEST_P(Tls, StartsInTheMiddleOfAConversation) {
  near.send("STARTTLS\n");
  const auto connected = tl::tls_connect(near, "localhost", tl::TlsContext(trusting()));
  loop.run_for(20ms);  // The next read takes the client's hello into the buffer.
  EXPECT_EQ(loop.run_until(far.read_until("\n")), "STARTTLS\n");
  std::tie(near, far) =
      loop.run_until(tl::all(connected, tl::tls_accept(far, tl::TlsContext(showing("server")))));
  near.send("secret");
  EXPECT_EQ(loop.run_until(far.read()), "secret");
}

TEST_P(Tls, BytesThatLieInsideOpenSslComeWithoutAnotherEvent) {
  secure();
  near.write(pattern(40'000));
  std::string got;
  while (got.size() < 40'000) got += loop.run_until(far.read(1000));
  EXPECT_EQ(got, pattern(40'000));
}

TEST_P(Tls, ClosingEndsThoughThePeerNeverAnswers) {
  secure();
  near.send("last");
  loop.run_until(near.close());
  EXPECT_EQ(loop.run().reason, tl::StopReason::finished);
  EXPECT_EQ(loop.run_until(read_all(far)), "last");
}

TEST_P(Tls, AConnectionThatIsCutIsNoCleanEnd) {
  // A proxy in the middle ends the connection without the server's close_notify.
  const auto [inner, server_side] = new_ends();
  std::stop_source cut;
  const auto proxy =
      tl::all_settled(tl::copy(far, inner, cut.get_token()), tl::copy(inner, far, cut.get_token()));
  const auto [client, server] =
      loop.run_until(tl::all(tl::tls_connect(near, "localhost", tl::TlsContext(trusting())),
                             tl::tls_accept(server_side, tl::TlsContext(showing("server")))));
  server.send("part");
  EXPECT_EQ(loop.run_until(client.read()), "part");
  cut.request_stop();
  far.end();
  EXPECT_EQ(failure_of(loop, client.read()).code(), tl::TlsError::truncated);
}

TEST(SlowTls, APartOfARecordIsActivityAndTwoLayersLoseNothing) {
  const tl::TlsContext context({.certificates = {{pem("server")}}, .ca_file = pem("server")});
  tl::for_each_seed({.count = 5}, [&](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io, {.link = {.bytes_per_second = 2000}});
    const tl::Listener listener = network.add_host("server").listen("*", 443);
    auto [near, far] = loop.run_until(
        tl::all(network.add_host("client").connect("server", 443), listener.accept()));
    for (int layer = 0; layer < 2; ++layer)
      std::tie(near, far) = loop.run_until(
          tl::all(tl::tls_connect(near, "localhost", context), tl::tls_accept(far, context)));
    far.send(pattern(40'000));
    far = {};
    near.set_idle_timeout(3s);
    near.end();
    EXPECT_TRUE(loop.run_until(read_all(near)) == pattern(40'000));
  });
}

TEST(TlsContext, BadSettingsNameTheirCause) {
  const auto error_from = [](const tl::TlsOptions& options) {
    return error_of([&] { tl::TlsContext{options}; });
  };
  EXPECT_THAT(error_from({.ca_file = "absent"}),
              AllOf(HasSubstr("absent"), HasSubstr("No such file")));
  EXPECT_THAT(error_from({.certificates = {{pem("server"), pem("other")}}}),
              HasSubstr("is not that of the certificate"));
  EXPECT_THAT(error_from({.certificates = {{pem("ca")}}}), HasSubstr("cannot use the key"));
  EXPECT_THAT(error_from({.require_client_certificate = true}), HasSubstr("needs a ca_file"));
  tl::Loop loop;
  for (const char* name : {"", ".example.org"}) {
    const tl::Promise<tl::Stream> connecting = tl::tls_connect({}, name);
    EXPECT_THROW(loop.run_until(connecting), std::invalid_argument);
  }
  const tl::Promise<tl::Stream> accepting = tl::tls_accept({}, tl::TlsContext());
  EXPECT_THROW(loop.run_until(accepting), std::invalid_argument);
}

TEST(TlsReplay, ASeedRepeatsItsRunThroughLossAndACrash) {
  const tl::TlsContext client_side(trusting());
  const tl::TlsContext server_side(showing("server"));
  tl::for_each_seed({.count = 20, .check_replay = true}, [&](tl::Loop& loop) {
    tl::Io io(loop);
    tl::SimulatedNetwork network(io, {.link = {.loss = 0.02}, .window = 3000});
    tl::Host& server = network.add_host("server");
    server.start([&]() -> tl::Promise<void> {
      const tl::Listener listener = server.listen("*", 443);
      const tl::Stream plain = co_await listener.accept();
      const tl::Stream stream = co_await tl::tls_accept(plain, server_side);
      co_await stream.write(pattern(20'000));
      co_await stream.read();
    });
    const tl::Stream stream = loop.run_until(
        tl::tls_connect(loop.run_until(network.add_host("client").connect("server", 443)),
                        "localhost", client_side));
    EXPECT_EQ(loop.run_until(stream.read_exactly(20'000)), pattern(20'000));
    server.restart();
    stream.send("x");
    EXPECT_EQ(failure_of(loop, stream.read()).code(), std::errc::connection_reset);
  });
}

}  // namespace
