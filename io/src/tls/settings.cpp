#include "tls/settings.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdexcept>

namespace tickloop::detail {
namespace {

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::invalid_argument("tickloop: " + complaint);
}

void require_file(int loaded, const char* what, const std::filesystem::path& path) {
  if (loaded != 1)
    require(false, "cannot use the " + std::string(what) + " \"" + path.native() +
                       "\", which must be PEM without a password: " + take_openssl_error());
}

/// Keeps the checks that `TlsOptions::configure` has asked for.
void add_checks(SSL* session, int mode, SSL_verify_cb callback = nullptr) noexcept {
  SSL_set_verify(session, SSL_get_verify_mode(session) | mode, callback);
}

}  // namespace

std::string take_openssl_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "OpenSSL gave no reason";
}

TlsSettings::TlsSettings(TlsOptions settings) : options(std::move(settings)) {
  // Stop OpenSSL from freeing its state in `exit`, while loops on other threads may still use it.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  require(options.handshake_timeout > Duration::zero(), "a handshake_timeout must be positive");
  require(!options.require_client_certificate || !options.ca_file.empty(),
          "require_client_certificate needs a ca_file");
  for (const std::string& name : options.protocols) {
    require(!name.empty() && name.size() <= 255, "the name of a protocol must have 1 to 255 bytes");
    protocols_.push_back(static_cast<unsigned char>(name.size()));
    protocols_.insert(protocols_.end(), name.begin(), name.end());
  }
  for (const TlsCertificate& certificate : options.certificates)
    contexts_.push_back(make_context(&certificate));
  if (contexts_.empty()) contexts_.push_back(make_context(nullptr));
  if (!options.configure) return;
  for (const Context& context : contexts_) options.configure(context.get());
}

TlsSettings::Context TlsSettings::make_context(const TlsCertificate* certificate) {
  ERR_clear_error();
  Context made(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = made.get();
  if (context == nullptr)
    throw std::runtime_error("tickloop: OpenSSL could not start: " + take_openssl_error());
  const int least = options.min_version == TlsVersion::v1_3 ? TLS1_3_VERSION : TLS1_2_VERSION;
  if (SSL_CTX_get_min_proto_version(context) < least) SSL_CTX_set_min_proto_version(context, least);
  SSL_CTX_set_options(context,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);  // See `TlsTransport::send_ticket`.
  if (options.resume_sessions) resumption.enable(context);
  // Several records come in one system call, and an idle connection holds no buffer.
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_tlsext_servername_callback(context, choose_certificate);
  SSL_CTX_set_tlsext_servername_arg(context, this);
  if (!protocols_.empty()) SSL_CTX_set_alpn_select_cb(context, choose_protocol, this);

  // Trust every certificate in `ca_file`, even one that is not a root.
  if (!options.ca_file.empty())
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (!contexts_.empty()) {
    SSL_CTX_set1_cert_store(context, SSL_CTX_get_cert_store(contexts_.front().get()));
  } else if (options.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context);
  } else {
    require_file(SSL_CTX_load_verify_file(context, options.ca_file.c_str()), "ca_file",
                 options.ca_file);
  }
  if (certificate == nullptr) return made;

  // OpenSSL would ask for a password on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  const std::filesystem::path& key =
      certificate->key.empty() ? certificate->chain : certificate->key;
  require_file(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
  require_file(SSL_CTX_use_certificate_chain_file(context, certificate->chain.c_str()),
               "certificate", certificate->chain);
  const bool matches = SSL_CTX_check_private_key(context) == 1;
  ERR_clear_error();
  require(matches, "the key \"" + key.native() + "\" is not that of the certificate \"" +
                       certificate->chain.native() + '"');
  return made;
}

Session TlsSettings::new_session() const {
  Session session(SSL_new(contexts_.front().get()), SSL_free);
  if (!session) throw std::bad_alloc();
  return session;
}

Session TlsSettings::client_session(std::string host) const {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.pop_back();
  // To OpenSSL, an empty name matches any host, and a leading dot matches any subdomain.
  require(!host.empty() && host.size() <= 255 && host.front() != '.' &&
              host.find('\0') == std::string::npos,
          "tls_connect needs the name of a host, and not \"" + host + '"');
  Session session = new_session();
  SSL* ssl = session.get();
  SSL_set_connect_state(ssl);
  if (options.verify_server) add_checks(ssl, SSL_VERIFY_PEER);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  if (!is_address &&
      (SSL_set1_host(ssl, host.c_str()) != 1 ||
       SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data()) != 1))
    throw std::bad_alloc();
  if (!protocols_.empty() &&
      SSL_set_alpn_protos(ssl, protocols_.data(), static_cast<unsigned>(protocols_.size())) != 0)
    throw std::bad_alloc();
  return session;
}

Session TlsSettings::server_session() const {
  require(!options.certificates.empty() || options.configure,
          "tls_accept needs a TlsContext with a certificate");
  Session session = new_session();
  SSL_set_accept_state(session.get());
  if (options.require_client_certificate)
    add_checks(session.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT);
  return session;
}

int TlsSettings::choose_certificate(SSL* session, int* /*alert*/, void* self) {
  const char* name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  const std::vector<Context>& contexts = static_cast<const TlsSettings*>(self)->contexts_;
  if (name == nullptr || SSL_is_server(session) == 0 || contexts.size() == 1)
    return SSL_TLSEXT_ERR_OK;
  for (const Context& context : contexts) {
    if (X509_check_host(SSL_CTX_get0_certificate(context.get()), name, 0, 0, nullptr) != 1)
      continue;
    SSL_set_SSL_CTX(session, context.get());
    add_checks(session, SSL_CTX_get_verify_mode(context.get()),
               SSL_CTX_get_verify_callback(context.get()));
    break;
  }
  return SSL_TLSEXT_ERR_OK;
}

int TlsSettings::choose_protocol(SSL* /*session*/, const unsigned char** chosen,
                                 unsigned char* size, const unsigned char* offered,
                                 unsigned offered_size, void* self) {
  const std::vector<unsigned char>& own = static_cast<const TlsSettings*>(self)->protocols_;
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, own.data(),
                            static_cast<unsigned>(own.size()), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace tickloop::detail
