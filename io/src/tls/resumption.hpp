// What lets the connections of one `TlsContext` resume each other's sessions. Any thread.
//
// A server keeps a session in a ticket that the client holds, or under an id for a client of
// TLS 1.2 that takes no tickets, as curl does. A client keeps its latest session with each server.
#pragma once

#include <openssl/ssl.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tickloop/time.hpp"

namespace tickloop::detail {

class Resumption {
 public:
  /// One connection's part. OpenSSL's callbacks find it, so it must stay in place.
  struct Link {
    /// On the simulated clock, a number for the loop: a run must not depend on those before it.
    std::uint64_t simulation = 0;
    Resumption* resumption = nullptr;
    /// For a client: what its sessions are kept under.
    std::string server;
    /// When the session that was offered ends, or 0 if there was none.
    std::time_t offer_ends_at = 0;
  };

  /// The first context that it is given holds the sessions with ids.
  void enable(SSL_CTX* context);
  /// Before the handshake. A client offers a session only to the host name that it was verified
  /// for, on the same port.
  void attach(SSL* connection, Link& link, std::uint16_t port);
  /// Some servers give out sessions, and then fail the handshakes that offer them. A client offers
  /// such a server none for the lifetime of a session.
  void on_handshake_refused(const Link& link);

 private:
  using Saved = std::unique_ptr<SSL_SESSION, decltype(&SSL_SESSION_free)>;

  struct Server {
    std::string name;
    /// Null if it has refused one.
    Saved session;
    std::time_t ends_at;
  };
  using Servers = std::list<Server>;

  struct TicketKey {
    std::array<unsigned char, 16> name;
    std::array<unsigned char, 32> for_cipher;
    std::array<unsigned char, 32> for_mac;
  };

  static int on_new_session(SSL* connection, SSL_SESSION* session) noexcept;
  static int on_ticket(SSL* connection, unsigned char* name, unsigned char* vector,
                       EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac, int encrypts) noexcept;
  void save(Server server);
  void offer(SSL* connection, Link& link);
  /// The present key and the one before it. Returns false if there is no randomness for a new one.
  bool copy_keys(std::array<TicketKey, 2>& keys) noexcept;

  SSL_CTX* first_context_ = nullptr;
  std::unique_ptr<EVP_CIPHER, decltype(&EVP_CIPHER_free)> cipher_{nullptr, EVP_CIPHER_free};
  std::mutex mutex_;
  /// The one that was saved last is first.
  Servers servers_;
  std::unordered_map<std::string_view, Servers::iterator> by_server_;
  std::array<TicketKey, 2> keys_{};
  TimePoint key_made_at_ = never;
};

}  // namespace tickloop::detail
