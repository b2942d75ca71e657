// Lets the connections of one `TlsContext` resume each other's sessions. Any thread.
//
// A server keeps a session in a ticket that the client holds, or under an id for a TLS 1.2 client
// that takes no tickets, such as curl. A client keeps its latest session with each server.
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
  /// The state of one connection. OpenSSL's callbacks hold a pointer to it, so it must not move.
  struct Link {
    /// On the simulated clock, the loop's serial number, so that a run does not depend on earlier
    /// runs.
    std::uint64_t simulation = 0;
    Resumption* resumption = nullptr;
    /// For a client: the key under which its sessions are saved.
    std::string server;
    /// When the offered session expires, or 0 if none was offered.
    std::time_t offer_ends_at = 0;
  };

  /// The first context passed here stores the sessions that have ids.
  void enable(SSL_CTX* context);
  /// Call before the handshake. A client offers a session only to the host name that it was
  /// verified for, on the same port.
  void attach(SSL* connection, Link& link, std::uint16_t port);
  /// Some servers issue sessions, and then fail the handshakes that offer them. A client stops
  /// offering sessions to such a server for one session lifetime.
  void on_handshake_refused(const Link& link);

 private:
  using Saved = std::unique_ptr<SSL_SESSION, decltype(&SSL_SESSION_free)>;

  struct Server {
    std::string name;
    /// Null if the server has refused a session.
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
  /// Copies the current key and the previous one. Returns false if a new key cannot be generated.
  bool copy_keys(std::array<TicketKey, 2>& keys) noexcept;

  SSL_CTX* first_context_ = nullptr;
  std::unique_ptr<EVP_CIPHER, decltype(&EVP_CIPHER_free)> cipher_{nullptr, EVP_CIPHER_free};
  std::mutex mutex_;
  /// Most recently saved first.
  Servers servers_;
  std::unordered_map<std::string_view, Servers::iterator> by_server_;
  std::array<TicketKey, 2> keys_{};
  TimePoint key_made_at_ = never;
};

}  // namespace tickloop::detail
