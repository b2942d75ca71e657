// The resumption of TLS sessions, and the options that reach into OpenSSL.
#include <openssl/ssl.h>

#include "io/each_network.hpp"
#include "support/descriptors.hpp"
#include "web/web.hpp"

namespace {

/// For `TlsOptions::configure`.
void only_tls12(SSL_CTX* context) { SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION); }

void only_session_ids(SSL_CTX* context) {
  only_tls12(context);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
}

const std::array<std::function<void(SSL_CTX*)>, 3> ways{nullptr, only_tls12, only_session_ids};

tl::TlsOptions with(tl::TlsOptions options, const std::function<void(SSL_CTX*)>& configure) {
  options.configure = configure;
  return options;
}

class Resuming : public EachNetwork {
 protected:
  /// Makes a connection on which the server speaks, and returns whether it was resumed.
  bool resumes(const tl::TlsContext& client, const tl::TlsContext& server,
               const std::string& name = "localhost") {
    std::tie(near, far) = new_ends();
    std::tie(near, far) =
        loop.run_until(tl::all(tl::tls_connect(near, name, client), tl::tls_accept(far, server)));
    far.send("!");
    EXPECT_EQ(loop.run_until(near.read()), "!");
    EXPECT_EQ(tl::tls_info(near).resumed, tl::tls_info(far).resumed);
    return tl::tls_info(near).resumed;
  }
};

INSTANTIATE_TEST_SUITE_P(, Resuming, testing::Values("Simulated", "Ipv4"),
                         [](const auto& each) { return each.param; });

TEST_P(Resuming, IsTheDefaultAndKeepsBothCertificatesEvenAfterAReset) {
  for (const auto& way : ways) {
    tl::TlsOptions options = showing("other");
    options.certificates.push_back({pem("server")});
    options.require_client_certificate = true;
    const tl::TlsContext server(options);
    const tl::TlsContext client(with(showing("client"), way));
    EXPECT_FALSE(resumes(client, server));
    for (int round = 0; round < 3; ++round) {
      near.reset(), far.reset();
      EXPECT_TRUE(resumes(client, server));
      EXPECT_EQ(tl::tls_info(near).peer_subject, "CN=server");
      EXPECT_EQ(tl::tls_info(far).peer_subject, "CN=client");
      EXPECT_EQ(tl::tls_info(far).version, way ? "TLSv1.2" : "TLSv1.3");
    }
  }
}

TEST_P(Resuming, NeedsTheHostThatWasVerifiedAndTheSameServer) {
  for (const auto& way : ways) {
    const tl::TlsContext server(showing("server"));
    const tl::TlsContext client(with(trusting(), way));
    EXPECT_FALSE(resumes(client, server));
    EXPECT_FALSE(resumes(client, server, "127.0.0.1"));
    EXPECT_TRUE(resumes(client, server, "127.0.0.1"));
    EXPECT_THAT(error_of([&] { resumes(client, server, "other.test"); }), HasSubstr("wrong name"));
    EXPECT_TRUE(resumes(client, server));
    EXPECT_FALSE(resumes(client, tl::TlsContext(showing("server"))));
  }
}

TEST_P(Resuming, IsOffWithoutVerificationOrByAnOptionOfEitherSide) {
  tl::TlsOptions refusing = showing("server");
  refusing.resume_sessions = false;
  const tl::TlsOptions ordinary = showing("server");
  for (const auto& [client_options, server_options] :
       {std::pair{tl::TlsOptions{.verify_server = false}, ordinary},
        {refusing, ordinary},
        {ordinary, refusing}}) {
    const tl::TlsContext client(client_options);
    const tl::TlsContext server(server_options);
    EXPECT_FALSE(resumes(client, server));
    EXPECT_FALSE(resumes(client, server));
  }
}

TEST_P(Resuming, ASessionEndsWithItsCertificate) {
  const auto forgive_expiry = [](SSL_CTX* context) {
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_NO_CHECK_TIME);
  };
  const tl::TlsContext client(with(trusting(), forgive_expiry));
  const tl::TlsContext server(showing("expired"));
  EXPECT_FALSE(resumes(client, server));
  EXPECT_FALSE(resumes(client, server));
}

TEST_P(Resuming, NewTicketsDoNotLengthenASession) {
  const auto briefly = [](SSL_CTX* context) { SSL_CTX_set_timeout(context, 2); };
  const bool server_limits = is_simulated;  // One side for each network halves the time.
  const tl::TlsContext server(server_limits ? with(showing("server"), briefly) : showing("server"));
  const tl::TlsContext client(server_limits ? trusting() : with(trusting(), briefly));
  int full_handshakes = 0;
  for (int round = 0; round < 18 && full_handshakes < 2; ++round) {
    full_handshakes += resumes(client, server) ? 0 : 1;
    std::this_thread::sleep_for(250ms);
  }
  EXPECT_EQ(full_handshakes, 2);
}

TEST_P(Resuming, AClientStopsOfferingSessionsToAServerThatFailsOnThem) {
  const auto without_id_context = [](SSL_CTX* context) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    const auto erase = [](SSL* connection, int* /*alert*/, void* /*none*/) {
      return SSL_set_session_id_context(connection, reinterpret_cast<const unsigned char*>(""), 0);
    };
    SSL_CTX_set_client_hello_cb(context, erase, nullptr);
  };
  const tl::TlsContext server(with(showing("server"), without_id_context));
  const tl::TlsContext client(trusting());
  EXPECT_FALSE(resumes(client, server));
  EXPECT_THAT(error_of([&] { resumes(client, server); }), HasSubstr("TLS handshake"));
  for (int round = 0; round < 3; ++round) EXPECT_FALSE(resumes(client, server));
}

TEST_P(Resuming, AServerRefusesASessionOfAnotherName) {
  for (const auto& way : ways) {
    // The client believes that it asks for the same name each time.
    static const char* sent_name = nullptr;
    const auto swap_names = [&](SSL_CTX* context) {
      if (way) way(context);
      SSL_CTX_set_info_callback(context, [](const SSL* connection, int event, int /*result*/) {
        if (event == SSL_CB_HANDSHAKE_START)
          SSL_ctrl(const_cast<SSL*>(connection), SSL_CTRL_SET_TLSEXT_HOSTNAME,
                   TLSEXT_NAMETYPE_host_name, const_cast<char*>(sent_name));
      });
    };
    const tl::TlsContext server(showing("server"));
    const tl::TlsContext client(with(trusting(), swap_names));
    for (const char* name : {"a.test", "a-name-that-is-longer-than-an-id-context.test", "b.test"}) {
      sent_name = name;
      EXPECT_FALSE(resumes(client, server));
      EXPECT_TRUE(resumes(client, server));
      EXPECT_EQ(tl::tls_info(far).server_name, name);
    }
  }
}

TEST_P(Resuming, ChecksThatTheHookAsksForAreMade) {
  const auto refuse_all = [](SSL_CTX* context) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 0; });
  };
  const tl::TlsContext pinning(with({.verify_server = false}, refuse_all));
  EXPECT_THAT(error_of([&] { resumes(pinning, tl::TlsContext(showing("server"))); }),
              HasSubstr("TLS handshake"));

  tl::TlsOptions two = showing("other");
  two.certificates.push_back({pem("server")});
  two.configure = [count = 0](SSL_CTX* context) mutable {
    if (++count == 2)
      SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  };
  const tl::TlsContext server(two);
  EXPECT_THAT(error_of([&] { resumes(tl::TlsContext(trusting()), server); }),
              HasSubstr("certificate"));
  EXPECT_FALSE(resumes(tl::TlsContext(showing("client")), server));
}

TEST_P(Resuming, AMinimumVersionRefusesOlderPeers) {
  tl::TlsOptions modern = showing("server");
  modern.min_version = tl::TlsVersion::v1_3;
  const tl::TlsContext old(with(showing("server"), only_tls12));
  const tl::TlsContext strict(modern);
  EXPECT_THAT(error_of([&] { resumes(old, strict); }), HasSubstr("protocol"));
  EXPECT_THAT(error_of([&] { resumes(strict, old); }), HasSubstr("protocol"));
  EXPECT_FALSE(resumes(strict, strict));
}

TEST_P(Resuming, AFileGoesThroughTls) {
  resumes(tl::TlsContext(trusting()), tl::TlsContext(showing("server")));
  const TemporaryFolder folder;
  const std::string bytes = pattern(6'000'000);
  const tl::File file = loop.run_until(io.open(folder.file("file", bytes)));
  far.send("<"), tl::send_file(file, far), tl::send_file(file, far, {3, 4}), far.send(">");
  far = {};
  EXPECT_TRUE(loop.run_until(read_all(near)) == "<" + bytes + bytes.substr(3, 4) + ">");
}

/// Connects two ends on a loop of their own, and returns whether they resumed.
bool resumes_on_a_new_loop(const tl::TlsContext& client, const tl::TlsContext& server,
                           tl::Clock clock = tl::Clock::steady) {
  tl::Loop loop({.clock = clock});
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  tl::Host& host = network.add_host("host");
  const tl::Listener listener = host.listen("*", 443);
  const auto [near, far] = loop.run_until(tl::all(host.connect("host", 443), listener.accept()));
  const auto [asking, answering] = loop.run_until(
      tl::all(tl::tls_connect(near, "localhost", client), tl::tls_accept(far, server)));
  answering.end();
  EXPECT_EQ(loop.run_until(asking.read()), "");
  return tl::tls_info(answering).resumed;
}

TEST(Sessions, AreSharedByLoopsButNotBySimulations) {
  for (const auto& way : ways) {
    const tl::TlsContext server(showing("server"));
    const tl::TlsContext client(with(trusting(), way));
    EXPECT_FALSE(resumes_on_a_new_loop(client, server));
    EXPECT_TRUE(resumes_on_a_new_loop(client, server));
    std::vector<std::jthread> threads;
    threads.reserve(3);
    while (threads.size() < 3) {
      threads.emplace_back([&] {
        for (int round = 0; round < 10; ++round) EXPECT_TRUE(resumes_on_a_new_loop(client, server));
      });
    }
    threads.clear();
    EXPECT_FALSE(resumes_on_a_new_loop(client, server, tl::Clock::simulated));
    EXPECT_FALSE(resumes_on_a_new_loop(client, server, tl::Clock::simulated));
  }
}

TEST(Sessions, TicketKeysAreReplaced) {
  SSL_CTX* servers = nullptr;
  const tl::TlsContext server(with(showing("server"), [&](SSL_CTX* made) { servers = made; }));
  const tl::TlsContext first(trusting());
  const tl::TlsContext second(trusting());
  resumes_on_a_new_loop(first, server);
  // A key lasts as long as a session, so this replaces both keys for any ticket.
  SSL_CTX_set_timeout(servers, 0);
  resumes_on_a_new_loop(second, server);
  SSL_CTX_set_timeout(servers, 7200);
  EXPECT_FALSE(resumes_on_a_new_loop(first, server));
  EXPECT_TRUE(resumes_on_a_new_loop(first, server));
}

TEST(Sessions, AServerSendsNothingToAClientThatOnlyWrites) {
  tl::Loop loop;
  tl::Io io(loop);
  const std::array<Descriptor, 2> ends = socket_ends();
  const auto [client, server] = loop.run_until(tl::all(
      tl::tls_connect(tl::descriptor_stream(io, ends[0].get()), "localhost",
                      tl::TlsContext(trusting())),
      tl::tls_accept(tl::descriptor_stream(io, ends[1].get()), tl::TlsContext(showing("server")))));
  client.send("upload");
  EXPECT_EQ(loop.run_until(server.read()), "upload");
  char unread = 0;
  EXPECT_EQ(recv(ends[0].get(), &unread, 1, MSG_DONTWAIT | MSG_PEEK), -1);
}

}  // namespace
