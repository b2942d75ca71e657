// The `HttpClient` of the real network.
#include <charconv>

#include "fetch/download.hpp"
#include "network/stream_core.hpp"
#include "pool/await_at.hpp"
#include "pool/io_core.hpp"
#include "tickloop/io.hpp"

namespace tickloop {
namespace detail {
namespace {

class LoadCertificates final : public PoolJobOf<MultiHandle> {
 public:
  explicit LoadCertificates(HttpOptions options) : options_(std::move(options)) {}
  std::string describe() const override { return "load the certificates of an HttpClient"; }

 private:
  void work() override { result_ = make_secure_multi_handle(options_); }

  HttpOptions options_;
};

class CurlBackend final : public HttpBackend,
                          public LoopResource,
                          public std::enable_shared_from_this<CurlBackend> {
 public:
  CurlBackend(std::shared_ptr<IoCore> io, const HttpOptions& options)
      : io_(std::move(io)), options_(options) {
    attach(Site(), false);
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
    check_thread();
    if (!attached()) misuse("this HttpClient's Loop has been destroyed");
    return ask(shared_from_this(), url, request, stop, site);
  }

 private:
  std::string describe() const override { return "HttpClient"; }
  void on_loop_destroyed() noexcept override { detach(); }
  void on_shutdown() noexcept override {}

  static Promise<Response> ask(std::shared_ptr<CurlBackend> self, const Url& url,
                               const RequestOptions& request, std::stop_token stop, Site site) {
    const bool is_secure = url.scheme == "https";
    std::shared_ptr<Multi>& multi = is_secure ? self->secure_ : self->plain_;
    const auto is_ready = [&multi] { return multi && multi->is_open(); };
    if (is_secure && !is_ready() && self->io_->attached())
      co_await AwaitAt(with_timeout(self->load_certificates(site), request.timeout, stop, site),
                       site);
    if (!is_ready()) multi = std::make_shared<Multi>(make_multi_handle());

    auto download = std::make_unique<Download>(multi, url, request, self->options_, site);
    const std::shared_ptr<Response> response = download->response;
    const Stream body(std::move(download), site);
    body.set_idle_timeout(request.timeout);
    co_await AwaitAt(core_of(body).shake_hands(stop, site), site);
    co_return Response{
        response->status, std::move(response->headers), {}, body, response->is_http2};
  }

  /// Concurrent callers share one job, which none of them can cancel.
  Promise<void> load_certificates(Site site) {
    if (loading_ && !loading_->settled()) return *loading_;
    const EnteredOwner unowned(loop_owner());
    const auto keep = [weak = weak_from_this()](Settled<MultiHandle> loaded) {
      const std::shared_ptr<CurlBackend> self = weak.lock();
      if (self && loaded.value) self->secure_ = std::make_shared<Multi>(std::move(*loaded.value));
    };
    return loading_.emplace(
        settled(io_->start_file_job(std::make_unique<LoadCertificates>(options_), 0, {}, site),
                site)
            .then(keep, site));
  }

  /// Percent-encodes spaces and non-ASCII bytes in the path and the query, as a browser does.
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

  std::shared_ptr<IoCore> io_;
  const ClientSettings options_;
  std::optional<Promise<void>> loading_;
  std::shared_ptr<Multi> plain_;
  std::shared_ptr<Multi> secure_;
};

}  // namespace
}  // namespace detail

HttpClient::HttpClient(Io& io, const HttpOptions& options) {
  detail::core_of(io)->check_usable();
  detail::start_libcurl();
  backend_ = std::shared_ptr<detail::CurlBackend>(
      new detail::CurlBackend(detail::core_of(io), options), [](detail::CurlBackend* last) {
        if (!last->out_of_reach("an HttpClient")) delete last;
      });
}

}  // namespace tickloop
