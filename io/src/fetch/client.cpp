// The `HttpClient` of the real network.
#include <charconv>
#include <fstream>
#include <sstream>

#include "base/process.hpp"
#include "fetch/download.hpp"
#include "pool/await_at.hpp"
#include "pool/io_core.hpp"
#include "tickloop/io.hpp"

namespace tickloop {
namespace detail {
namespace {

Promise<Response> wait_for_head(std::unique_ptr<Download> download, std::stop_token stop,
                                Site site) {
  const std::shared_ptr<Response> response = download->response;
  const Stream body(std::move(download), site);
  co_await AwaitAt(body.read(1, stop, site), site);
  co_return Response{response->status, std::move(response->headers), {}, body};
}

class CurlBackend final : public HttpBackend {
 public:
  explicit CurlBackend(HttpOptions options) : options_(std::move(options)) {}
  ~CurlBackend() override {
    if (multi_->out_of_reach("an HttpClient")) leak(multi_);
  }

  std::optional<Url> parse(const std::string& text, const Url* base) const override {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
    if (!url) throw std::bad_alloc();
    if (base != nullptr) curl_url_set(url.get(), CURLUPART_URL, base->text.c_str(), 0);
    if (curl_url_set(url.get(), CURLUPART_URL, escaped(text).c_str(), 0) != CURLUE_OK)
      return std::nullopt;
    curl_url_set(url.get(), CURLUPART_FRAGMENT, nullptr, 0);
    const auto part = [&](CURLUPart which, unsigned flags = 0) {
      char* value = nullptr;
      curl_url_get(url.get(), which, &value, flags);
      const std::unique_ptr<char, decltype(&curl_free)> owned(value, curl_free);
      return std::string(value != nullptr ? value : "");
    };
    Url parsed{part(CURLUPART_URL), lower_case(part(CURLUPART_SCHEME)),
               lower_case(part(CURLUPART_HOST))};
    const std::string port = part(CURLUPART_PORT, CURLU_DEFAULT_PORT);
    std::from_chars(port.data(), port.data() + port.size(), parsed.port);
    parsed.has_credentials = !part(CURLUPART_USER).empty() || !part(CURLUPART_PASSWORD).empty();
    return parsed;
  }

  Promise<Response> exchange(const Url& url, const RequestOptions& request,
                             const std::stop_token& stop, Site site) override {
    multi_->check_usable();
    return wait_for_head(std::make_unique<Download>(multi_, url, request, options_, site), stop,
                         site);
  }

 private:
  /// As a browser does, for what people type into a path or a query.
  static std::string escaped(const std::string& text) {
    const std::size_t slashes = text.find("//");
    const std::size_t path = slashes == text.find('/') && slashes != std::string::npos
                                 ? text.find_first_of("/?#", slashes + 2)
                                 : 0;
    std::string result = text.substr(0, path);
    for (const char letter : text.substr(result.size())) {
      const auto byte = static_cast<unsigned char>(letter);
      constexpr std::string_view digits = "0123456789ABCDEF";
      result += byte == ' ' || byte > 127 ? std::string{'%', digits[byte / 16], digits[byte % 16]}
                                          : std::string(1, letter);
    }
    return result;
  }

  HttpOptions options_;
  std::shared_ptr<Multi> multi_ = std::make_shared<Multi>();
};

}  // namespace
}  // namespace detail

HttpClient::HttpClient(Io& io, const HttpOptions& options) {
  detail::core_of(io)->check_usable();
  if (!options.ca_file.empty()) {
    std::ostringstream text;
    text << std::ifstream(options.ca_file).rdbuf();
    if (text.view().find("CERTIFICATE-----") == std::string_view::npos)
      throw std::invalid_argument("tickloop: the ca_file \"" + options.ca_file.native() +
                                  "\" cannot be read, or has no certificate in PEM");
  }
  backend_ = std::make_shared<detail::CurlBackend>(options);
}

}  // namespace tickloop
