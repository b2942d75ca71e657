// The browser's `fetch`. Loop thread only. A client on the real network needs `tickloop::fetch`;
// that of a simulated host does not.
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

namespace detail {
class HttpBackend;
}

/// Names and values, in order. A name may come more than once.
using Headers = std::vector<std::pair<std::string, std::string>>;

/// The values of `name`, in whichever case, joined by ", ".
std::optional<std::string> header(const Headers& headers, std::string_view name);

struct RequestOptions {
  std::string method = "GET";
  Headers headers{};
  std::string body{};
  /// How long it may go without progress: to connect, in the upload, for the response's headers,
  /// and for more of its body.
  Duration timeout = std::chrono::seconds(30);
  /// With 0, a redirect is itself the response.
  std::size_t max_redirects = 20;
};

/// Any status is a response, and not an error. Dropping it ends the download.
struct Response {
  int status = 0;
  Headers headers;
  /// After any redirects.
  std::string url;
  /// It comes no faster than it is read. A body that is cut short ends in an error. Only read from
  /// it.
  Stream body;
  /// Whether it came by HTTP/2.
  bool is_http2 = false;

  [[nodiscard]] bool ok() const noexcept { return status >= 200 && status < 300; }
  /// The rest of the body. Rejects with `std::errc::file_too_large` if that is more than `limit`.
  /// If it rejects, it has taken nothing from `body`.
  [[nodiscard]] Promise<std::string> text(std::size_t limit = std::size_t{64} << 20,
                                          const std::stop_token& stop = {},
                                          Site site = Site::current()) const;
};

struct HttpOptions {
  /// The issuers to trust, in PEM, in place of the system's.
  std::filesystem::path ca_file{};
  /// A proxy's URL, or "" for none. By default the environment says, as for curl.
  std::optional<std::string> proxy{};
  /// Offers HTTP/2 to https servers. The names of headers then come in lower case.
  bool http2 = false;
  /// Asks for gzip, and unpacks a body that has it. Such a response loses its Content-Encoding and
  /// Content-Length headers, and the limit of `text` counts the unpacked bytes.
  bool decompress = false;
  /// For servers that ask for one: a certificate in PEM, and then any intermediate ones.
  std::filesystem::path certificate_file{};
  /// Its key, which must not be encrypted. If this is empty, the key is in `certificate_file`.
  std::filesystem::path key_file{};
  /// Sends every request to this Unix socket, whatever its URL. An '@' begins an abstract one.
  std::string unix_socket{};
};

/// Copies share their connections, which are reused. A fetch goes on if its client is destroyed.
class HttpClient {
 public:
  /// Reads the files of `options`. Throws `std::invalid_argument`, which names a bad setting.
  explicit HttpClient(Io& io, const HttpOptions& options = {});
  explicit HttpClient(std::shared_ptr<detail::HttpBackend> backend) noexcept
      : backend_(std::move(backend)) {}

  /// Fulfils when the response's headers have come. Rejects with `std::invalid_argument` for a URL
  /// that is not http or https, or for a bad method or header, and otherwise with
  /// `std::system_error`.
  [[nodiscard]] Promise<Response> fetch(const std::string& url, const std::stop_token& stop = {},
                                        Site site = Site::current()) const {
    return start(url, {}, stop, site);
  }
  template <std::convertible_to<RequestOptions> Options = RequestOptions>
  [[nodiscard]] detail::PromiseFrom<Response, Options> fetch(const std::string& url,
                                                             Options&& options,
                                                             const std::stop_token& stop = {},
                                                             Site site = Site::current()) const {
    return start(url, std::forward<Options>(options), stop, site);
  }

 private:
  Promise<Response> start(const std::string& url, RequestOptions options,
                          const std::stop_token& stop, Site site) const;

  std::shared_ptr<detail::HttpBackend> backend_;
};

/// What the handler of a simulated host is given.
struct HttpRequest {
  std::string method{};
  /// The path and the query, such as "/users?page=2".
  std::string target{};
  Headers headers{};
  std::string body{};
};

/// And what it gives.
struct HttpReply {
  int status = 200;
  Headers headers{};
  std::string body{};
};

}  // namespace tickloop
