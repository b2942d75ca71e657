// The browser's `fetch`. Loop thread only. A client on the real network needs `tickloop::fetch`;
// a simulated host's client does not.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tickloop/stream.hpp"

namespace tickloop {

class Io;

/// Names and values, in order. A name may appear more than once.
using Headers = std::vector<std::pair<std::string, std::string>>;

/// Returns the values of the header `name`, ignoring case, joined by ", ".
std::optional<std::string> header(const Headers& headers, std::string_view name);

struct RequestOptions {
  std::string method = "GET";
  Headers headers{};
  std::string body{};
  /// How long the request may go without progress: to connect, in the upload, for the response's
  /// headers, and for more of its body.
  Duration timeout = std::chrono::seconds(30);
  /// With 0, a redirect is itself the response.
  std::size_t max_redirects = 20;
};

/// Any status is a response, and not an error. Destroying the response ends the download.
struct Response {
  int status = 0;
  Headers headers;
  /// The final URL, after any redirects.
  std::string url;
  /// A read-only stream, which is downloaded no faster than it is read. A truncated body ends in an
  /// error.
  Stream body;
  /// True if the response used HTTP/2.
  bool is_http2 = false;

  /// Returns true for a status of 200 to 299.
  [[nodiscard]] bool ok() const noexcept { return status >= 200 && status < 300; }
  /// Returns the rest of the body. Rejects with `std::errc::file_too_large` if that is more than
  /// `limit`. If it rejects, it has consumed nothing from `body`.
  [[nodiscard]] Promise<std::string> text(std::size_t limit = std::size_t{64} << 20,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current()) const;
};

struct HttpOptions {
  /// The certificate authorities to trust, in PEM, in place of the system's.
  std::filesystem::path ca_file{};
  /// A proxy's URL, or "" for none. By default it comes from the environment, as for curl.
  std::optional<std::string> proxy{};
  /// Offers HTTP/2 to https servers. Header names are then in lower case.
  bool http2 = false;
  /// Asks for gzip, and decompresses a body that uses it. Such a response loses its
  /// Content-Encoding and Content-Length headers, and the limit of `text` counts the decompressed
  /// bytes.
  bool decompress = false;
  /// For servers that ask for one: a certificate in PEM, and then any intermediate ones.
  std::filesystem::path certificate_file{};
  /// Its key, which must not be encrypted. If this is empty, the key is in `certificate_file`.
  std::filesystem::path key_file{};
  /// Sends every request to this Unix socket, whatever its URL. A path that begins with '@' is
  /// abstract.
  std::string unix_socket{};
};

/// Copies share their connections, which are reused. A fetch continues if its client is destroyed.
class HttpClient {
 public:
  /// Reads the files of `options`. Throws `std::invalid_argument`, which names a bad setting.
  explicit HttpClient(Io& io, const HttpOptions& options = {});

  /// Fulfils when the response's headers have arrived. Rejects with `std::invalid_argument` for a
  /// URL that is not http or https, or for a bad method or header, and otherwise with
  /// `std::system_error`.
  [[nodiscard]] Promise<Response> fetch(const std::string& url, const std::stop_token& stop = {},
                                        Site site = Site::current()) const {
    return start(url, {}, stop, site);
  }
  /// The same, with `RequestOptions`.
  template <std::convertible_to<RequestOptions> Options = RequestOptions>
  [[nodiscard]] PromiseFrom<Response, Options> fetch(const std::string& url, Options&& options,
                                                     const std::stop_token& stop = {},
                                                     Site site = Site::current()) const {
    return start(url, std::forward<Options>(options), stop, site);
  }

 private:
  friend struct detail::Access;

  HttpClient(detail::Access /*key*/, std::shared_ptr<detail::HttpBackend> backend) noexcept
      : backend_(std::move(backend)) {}
  Promise<Response> start(const std::string& url, RequestOptions options,
                          const std::stop_token& stop, Site site) const;

  std::shared_ptr<detail::HttpBackend> backend_;
};

/// The argument of a handler of `Host::serve_http`.
struct HttpRequest {
  std::string method{};
  /// The path and the query, such as "/users?page=2".
  std::string target{};
  Headers headers{};
  std::string body{};
};

/// The result of a handler of `Host::serve_http`.
struct HttpReply {
  int status = 200;
  Headers headers{};
  std::string body{};
};

}  // namespace tickloop
