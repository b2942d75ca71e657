#include "tls/resumption.hpp"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <ctime>

#include "tickloop/detail/base/on_exit.hpp"

namespace tickloop::detail {
namespace {

int index_of_links() noexcept {
  static const int index = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return index;
}

/// Null for a connection that the user has made from one of our contexts.
Resumption::Link* link_of(const SSL* connection) noexcept {
  return static_cast<Resumption::Link*>(SSL_get_ex_data(connection, index_of_links()));
}

std::time_t end_of(const SSL_SESSION* session) noexcept {
  return SSL_SESSION_get_time(session) + SSL_SESSION_get_timeout(session);
}

/// Each resumption issues a new ticket. This keeps the new session from outliving the session that
/// it resumed, or the certificates that were verified for the original session.
void limit_lifetime(SSL_SESSION* session, const SSL* connection,
                    const Resumption::Link& link) noexcept {
  std::time_t end = end_of(session);
  if (SSL_session_reused(connection) == 1 && link.offer_ends_at != 0)
    end = std::min(end, link.offer_ends_at);
  const STACK_OF(X509)* chain = SSL_get0_verified_chain(connection);
  for (int index = 0; index < sk_X509_num(chain); ++index) {
    if (std::tm expiry{};
        ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, index)), &expiry) == 1)
      end = std::min(end, timegm(&expiry));
  }
  // OpenSSL fails the connection if it is to make a ticket with a timeout of zero.
  if (SSL_SESSION_get_time(session) >= end) SSL_SESSION_set_time(session, end - 1);
  SSL_SESSION_set_timeout(session, end - SSL_SESSION_get_time(session));
}

/// Each server name may have its own rules for clients, so a session is resumed only under the name
/// that it was created for.
int bind_to_server_name(SSL* connection, int* /*alert*/, void* /*none*/) noexcept {
  std::array<unsigned char, SSL_MAX_SID_CTX_LENGTH> digest{};
  const unsigned char* name = digest.data();
  std::size_t size = 1;
  SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_server_name, &name, &size);
  if (size >= digest.size()) name = SHA256(name, std::exchange(size, digest.size()), digest.data());
  return name != nullptr ? SSL_set_session_id_context(connection, name, static_cast<unsigned>(size))
                         : SSL_CLIENT_HELLO_ERROR;
}

SSL_TICKET_RETURN on_opened_ticket(SSL* connection, SSL_SESSION* session,
                                   const unsigned char* /*key_name*/, std::size_t /*size*/,
                                   SSL_TICKET_STATUS status, void* /*none*/) noexcept {
  if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW)
    return SSL_TICKET_RETURN_IGNORE_RENEW;
  if (Resumption::Link* link = link_of(connection)) link->offer_ends_at = end_of(session);
  return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/// A ticket holds a random number of varying length, which would keep a simulation from repeating.
int pad_to_fixed_size(SSL_SESSION* session) noexcept {
  static constexpr std::array<char, 1024> padding{};
  const X509* certificate = SSL_SESSION_get0_peer(session);
  SSL_SESSION_set1_ticket_appdata(session, nullptr, 0);
  const int varying = i2d_SSL_SESSION(session, nullptr) -
                      (certificate != nullptr ? i2d_X509(certificate, nullptr) : 0);
  const auto size = std::min(static_cast<std::size_t>(varying), padding.size());
  return SSL_SESSION_set1_ticket_appdata(session, padding.data(), padding.size() - size);
}

/// The name or the address that a client checks the certificate for.
std::string checked_host(SSL* connection) {
  X509_VERIFY_PARAM* checks = SSL_get0_param(connection);
  if (const char* name = X509_VERIFY_PARAM_get0_host(checks, 0)) return name;
  const auto release = [](char* text) { OPENSSL_free(text); };
  const std::unique_ptr<char, decltype(release)> address(X509_VERIFY_PARAM_get1_ip_asc(checks));
  if (!address) throw std::bad_alloc();
  return address.get();
}

}  // namespace

void Resumption::enable(SSL_CTX* context) {
  if (first_context_ == nullptr) {
    first_context_ = context;
    cipher_.reset(EVP_CIPHER_fetch(nullptr, "AES-256-CBC", nullptr));
  }
  SSL_CTX_clear_options(context, SSL_OP_NO_TICKET);
  // OpenSSL would put a client's sessions among the server's, where that peer could resume them.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_BOTH | SSL_SESS_CACHE_NO_INTERNAL_STORE);
  SSL_CTX_sess_set_cache_size(context, 4096);
  SSL_CTX_set_client_hello_cb(context, bind_to_server_name, nullptr);
  SSL_CTX_sess_set_new_cb(context, on_new_session);
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
  const auto before_ticket = [](SSL* connection, void* /*none*/) {
    SSL_SESSION* session = SSL_get_session(connection);
    const Link* link = link_of(connection);
    if (link == nullptr) return 1;
    limit_lifetime(session, connection, *link);
    return link->simulation != 0 ? pad_to_fixed_size(session) : 1;
  };
  SSL_CTX_set_session_ticket_cb(context, before_ticket, on_opened_ticket, nullptr);
}

void Resumption::attach(SSL* connection, Link& link, std::uint16_t port) {
  link.resumption = this;
  if (SSL_set_ex_data(connection, index_of_links(), &link) != 1) throw std::bad_alloc();
  if (SSL_is_server(connection) == 1) {
    // Sets a session id context, in case the user has replaced `bind_to_server_name`. Without one,
    // OpenSSL fails a handshake that resumes a session with a client certificate.
    constexpr std::array<unsigned char, 1> purpose{1};
    SSL_set_session_id_context(connection, purpose.data(), purpose.size());
  } else if (SSL_get_verify_mode(connection) != SSL_VERIFY_NONE) {
    link.server = checked_host(connection) + ' ' + std::to_string(port) + ' ' +
                  std::to_string(link.simulation);
    offer(connection, link);
  }
}

void Resumption::on_handshake_refused(const Link& link) {
  if (link.server.empty() || link.offer_ends_at == 0) return;
  save({link.server,
        {nullptr, SSL_SESSION_free},
        std::time(nullptr) + SSL_CTX_get_timeout(first_context_)});
}

// OpenSSL changes a session that a connection uses, so a client keeps and offers only copies.
int Resumption::on_new_session(SSL* connection, SSL_SESSION* session) noexcept try {
  const Link* link = link_of(connection);
  if (link == nullptr) return 0;
  limit_lifetime(session, connection, *link);
  if (SSL_is_server(connection) == 1) {
    if (SSL_version(connection) < TLS1_3_VERSION ||
        (SSL_get_options(connection) & SSL_OP_NO_TICKET) != 0)
      SSL_CTX_add_session(link->resumption->first_context_, session);
  } else if (!link->server.empty() && SSL_get_verify_result(connection) == X509_V_OK) {
    if (Saved copy(SSL_SESSION_dup(session), SSL_SESSION_free); copy)
      link->resumption->save({link->server, std::move(copy), end_of(session)});
  }
  return 0;
} catch (const std::bad_alloc&) {
  return 0;
}

void Resumption::save(Server server) {
  constexpr std::size_t most_servers = 1024;
  Servers added;
  Server& latest = added.emplace_back(std::move(server));
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = by_server_.try_emplace(latest.name, added.begin());
  if (Server& known = *entry->second; known.session || known.ends_at <= std::time(nullptr)) {
    known.session.swap(latest.session);
    known.ends_at = latest.ends_at;
  }
  servers_.splice(servers_.begin(), is_new ? added : servers_, entry->second);
  if (servers_.size() <= most_servers) return;
  by_server_.erase(servers_.back().name);
  servers_.pop_back();
}

void Resumption::offer(SSL* connection, Link& link) {
  const std::scoped_lock lock(mutex_);
  const auto entry = by_server_.find(link.server);
  if (entry == by_server_.end()) return;
  const Server& server = *entry->second;
  if (!server.session || server.ends_at <= std::time(nullptr)) return;
  const Saved copy(SSL_SESSION_dup(server.session.get()), SSL_SESSION_free);
  if (copy && SSL_set_session(connection, copy.get()) == 1) link.offer_ends_at = server.ends_at;
}

// A stolen key decrypts the recorded TLS 1.2 sessions whose tickets it made. So each key issues
// tickets for one session lifetime, and is accepted for one more.
bool Resumption::copy_keys(std::array<TicketKey, 2>& keys) noexcept {
  const TimePoint now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> lifetime(SSL_CTX_get_timeout(first_context_));
  const std::scoped_lock lock(mutex_);
  if (key_made_at_ == never || now - key_made_at_ >= lifetime) {
    if (RAND_priv_bytes(reinterpret_cast<unsigned char*>(keys.data()), sizeof keys) != 1)
      return false;
    if (key_made_at_ != never && now - key_made_at_ < 2 * lifetime) keys[1] = keys_[0];
    keys_ = keys;
    key_made_at_ = now;
  }
  keys = keys_;
  return true;
}

int Resumption::on_ticket(SSL* connection, unsigned char* name, unsigned char* vector,
                          EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac, int encrypts) noexcept {
  enum Verdict : std::int8_t { failed = -1, unknown_key, usable, to_be_renewed };
  if (link_of(connection) == nullptr) return unknown_key;
  Resumption& self = *link_of(connection)->resumption;
  std::array<TicketKey, 2> keys{};
  const OnExit wipe([&] { OPENSSL_cleanse(keys.data(), sizeof keys); });
  if (!self.cipher_ || !self.copy_keys(keys)) return failed;
  if (encrypts == 1) {
    std::ranges::copy(keys[0].name, name);
    if (RAND_bytes(vector, EVP_CIPHER_get_iv_length(self.cipher_.get())) != 1) return failed;
  }
  const auto has_name = [&](const TicketKey& key) {
    return std::equal(key.name.begin(), key.name.end(), name);
  };
  TicketKey& key = has_name(keys[0]) ? keys[0] : keys[1];
  if (!has_name(key)) return unknown_key;
  std::string digest = "SHA256";
  const std::array settings{
      OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, key.for_mac.data(), key.for_mac.size()),
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  if (EVP_MAC_CTX_set_params(mac, settings.data()) != 1 ||
      EVP_CipherInit_ex2(cipher, self.cipher_.get(), key.for_cipher.data(), vector, encrypts,
                         nullptr) != 1)
    return failed;
  return &key == keys.data() ? usable : to_be_renewed;
}

}  // namespace tickloop::detail
