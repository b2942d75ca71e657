// TLS on any `Stream`. Link `tickloop::tls`. Loop thread only, except for `TlsContext`.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <system_error>
#include <vector>

#include "tickloop/stream.hpp"

/// OpenSSL's `SSL_CTX`.
struct ssl_ctx_st;  // NOLINT(readability-identifier-naming)

namespace tickloop {

/// The code of a `std::system_error` that TLS itself has caused.
enum class TlsError : std::uint8_t {
  expired = 1,  ///< Or not yet valid.
  wrong_name,
  unknown_issuer,
  bad_certificate,  ///< For any other reason.
  truncated,        ///< The connection was cut without `close_notify`.
  protocol,         ///< The peer refused the connection, or broke the TLS protocol.
};

/// Lets a `TlsError` be compared with a `std::error_code`.
std::error_code make_error_code(TlsError error) noexcept;

enum class TlsVersion : std::uint8_t { v1_2, v1_3 };

/// Two PEM files.
struct TlsCertificate {
  /// The certificate, and then any intermediate ones.
  std::filesystem::path chain{};
  /// It must not be encrypted. If this is empty, the key is in `chain`.
  std::filesystem::path key{};
};

struct TlsOptions {
  /// A server presents the first certificate that matches the requested name (SNI), or else the
  /// first in the list. A client presents the first in the list, if it is asked for one.
  std::vector<TlsCertificate> certificates{};
  /// The certificate authorities to trust, in PEM, in place of the system's.
  std::filesystem::path ca_file{};
  /// The ALPN protocols, most preferred first. If both sides list protocols and have none in
  /// common, the handshake fails.
  std::vector<std::string> protocols{};
  /// For a server, which then needs `ca_file`.
  bool require_client_certificate = false;
  /// If false, a client accepts any certificate.
  bool verify_server = true;
  Duration handshake_timeout = std::chrono::seconds(10);
  TlsVersion min_version = TlsVersion::v1_2;
  /// Lets a connection skip the certificates by resuming an earlier session of this context.
  bool resume_sessions = true;
  /// Called by the constructor of `TlsContext` with each `SSL_CTX`, after the settings above. There
  /// is one for each certificate, and at least one.
  std::function<void(ssl_ctx_st*)> configure{};
};

/// The settings of any number of connections. Copies share them, and any thread may use one.
class TlsContext {
 public:
  /// Reads its files, and so blocks. Throws `std::invalid_argument`, which names the setting or the
  /// file.
  explicit TlsContext(const TlsOptions& options = {});

 private:
  friend class detail::TlsSettings;

  std::shared_ptr<const detail::TlsSettings> settings_;
};

// Each of these sends the queued output of `stream`, takes over its connection, and closes
// `stream`. It returns a new stream after the handshake. Versions below TLS 1.2 are refused.

/// Does a client's handshake. The server's certificate must be for `host`, which is a name or a
/// numeric address.
[[nodiscard]] Promise<Stream> tls_connect(Stream stream, const std::string& host,
                                          const TlsContext& context,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current());
/// The same with default options.
[[nodiscard]] Promise<Stream> tls_connect(Stream stream, const std::string& host,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current());
/// Does a server's handshake. Rejects with `std::invalid_argument` if `context` has no certificate.
[[nodiscard]] Promise<Stream> tls_accept(Stream stream, const TlsContext& context,
                                         const std::stop_token& stop = {},
                                         Site site = Site::current());

/// The result of a handshake. A field that was not negotiated is empty.
struct TlsInfo {
  /// Such as "TLSv1.3".
  std::string version;
  std::string protocol;
  /// The name that the client asked for.
  std::string server_name;
  /// Of the peer's certificate, such as "CN=example.org".
  std::string peer_subject;
  /// Whether an earlier session was resumed.
  bool resumed = false;
};

/// Returns the result of the handshake. Throws `std::invalid_argument` unless `stream` is an open
/// stream from `tls_connect` or `tls_accept`.
TlsInfo tls_info(const Stream& stream);

}  // namespace tickloop

template <>
struct std::is_error_code_enum<tickloop::TlsError> : std::true_type {};
