// What a `TlsContext` holds: OpenSSL's contexts. Any thread.
#pragma once

#include <openssl/ssl.h>
#include <memory>
#include <string>
#include <vector>

#include "tickloop/tls.hpp"
#include "tls/resumption.hpp"

namespace tickloop::detail {

using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

/// Returns the first error in this thread's OpenSSL error queue, and clears the queue.
std::string take_openssl_error();

class TlsSettings {
 public:
  explicit TlsSettings(TlsOptions settings);
  static const std::shared_ptr<const TlsSettings>& of(const TlsContext& context) noexcept {
    return context.settings_;
  }

  // A session must not outlive this object.

  Session client_session(std::string host) const;
  Session server_session() const;

  const TlsOptions options;
  mutable Resumption resumption;

 private:
  using Context = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

  Context make_context(const TlsCertificate* certificate);
  Session new_session() const;
  static int choose_certificate(SSL* session, int* alert, void* self);
  static int choose_protocol(SSL* session, const unsigned char** chosen, unsigned char* size,
                             const unsigned char* offered, unsigned offered_size, void* self);

  /// The protocol names in ALPN's wire format, each prefixed with its length.
  std::vector<unsigned char> protocols_;
  /// One for each certificate, and at least one.
  std::vector<Context> contexts_;
};

}  // namespace tickloop::detail
