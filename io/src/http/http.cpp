// The rules of `fetch`: what may be sent, and how redirects are followed.
#include "tickloop/http.hpp"

#include <algorithm>
#include <stdexcept>

#include "http/backend.hpp"
#include "network/stream_core.hpp"
#include "pool/await_at.hpp"

namespace tickloop {
namespace detail {

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lowered;
}

namespace {

bool is_token(std::string_view text) {
  return !text.empty() &&
         lower_case(text).find_first_not_of(
             "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") == std::string::npos;
}

void check_request(RequestOptions& request) {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds) throw std::invalid_argument("tickloop: fetch: " + complaint);
  };
  require(request.timeout > Duration::zero(), "the timeout must be positive");
  require(is_token(request.method) && !is_one_of(request.method, {"connect", "trace"}),
          "\"" + request.method + "\" cannot be the method");
  for (const char* usual : {"DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT"}) {
    if (lower_case(request.method) == lower_case(usual)) request.method = usual;
  }
  require(request.body.empty() || !is_one_of(request.method, {"get", "head"}),
          "a " + request.method + " cannot have a body");
  for (const auto& [name, value] : request.headers) {
    require(is_token(name), "\"" + name + "\" cannot be the name of a header");
    require(value.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos,
            "the header " + name + " has a line break or a null byte");
    require(!is_one_of(name, {"content-length", "transfer-encoding", "upgrade"}),
            "the header " + name + " is the client's own to set");
  }
}

/// Returns why `url` cannot be fetched, or an empty string if it can.
std::string complaint_about(const std::optional<Url>& url) {
  if (!url || !is_one_of(url->scheme, {"http", "https"})) return "is not an http or https URL";
  return url->has_credentials
             ? "has a user's name or password, which belong in an Authorization header"
             : "";
}

void adapt_to_redirect(RequestOptions& request, int status, const Url& from, const Url& to) {
  const auto drop_headers = [&](const auto& unwanted) {
    std::erase_if(request.headers, [&](const auto& each) { return unwanted(each.first); });
  };
  if (status == 303 ? !is_one_of(request.method, {"get", "head"})
                    : status < 303 && request.method == "POST") {
    request.method = "GET";
    request.body.clear();
    drop_headers([](const std::string& name) { return lower_case(name).starts_with("content-"); });
  }
  // Any header may hold a secret, so another origin gets only headers that are known to be safe.
  if (std::tie(from.scheme, from.host, from.port) == std::tie(to.scheme, to.host, to.port)) return;
  drop_headers([](const std::string& name) {
    return !is_one_of(
        name, {"accept", "accept-encoding", "accept-language", "cache-control", "content-encoding",
               "content-language", "content-type", "if-match", "if-modified-since", "if-none-match",
               "if-range", "if-unmodified-since", "range", "user-agent"});
  });
}

/// Returns at most two values. `name` must be in lower case.
std::vector<std::string> distinct_values(const Headers& headers, std::string_view name) {
  std::vector<std::string> values;
  for (const auto& [each, value] : headers) {
    if (lower_case(each) == name && (values.empty() || (values.size() == 1 && values[0] != value)))
      values.push_back(value);
  }
  return values;
}

Promise<Response> follow(std::shared_ptr<HttpBackend> backend, Url url, RequestOptions request,
                         std::stop_token stop, Site site) {
  for (std::size_t redirects = 0;; ++redirects) {
    Response response;
    try {
      response = co_await AwaitAt(backend->exchange(url, request, stop, site), site);
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::timed_out) throw os_error(ETIMEDOUT, "fetch " + url.text);
      throw;
    }
    const std::vector<std::string> locations = distinct_values(response.headers, "location");
    const int status = response.status;
    if (locations.empty() || request.max_redirects == 0 ||
        !((status >= 301 && status <= 303) || status == 307 || status == 308)) {
      response.url = url.text;
      co_return response;
    }
    response.body.reset();
    if (redirects == request.max_redirects)
      throw os_error(
          ELOOP, "fetch " + url.text + ": more than " + std::to_string(redirects) + " redirects");
    if (locations.size() > 1)
      throw os_error(EPROTO,
                     "fetch " + url.text + ": its redirect has two different Location headers");
    const std::optional<Url> next = backend->parse(locations[0], &url);
    if (const std::string complaint = complaint_about(next); !complaint.empty())
      throw os_error(EPROTO, "fetch " + url.text + ": its redirect " + complaint);
    adapt_to_redirect(request, status, url, *next);
    url = *next;
  }
}

Promise<std::string> read_whole(Stream body, std::string url, std::size_t limit,
                                std::stop_token stop, Site site) {
  for (std::size_t more = 1; more != 0;) {
    if (body.buffered().size() > limit)
      throw os_error(
          EFBIG, "fetch " + url + ": the body has more than " + std::to_string(limit) + " bytes");
    more = co_await AwaitAt(body.read_more(stop, site), site);
  }
  co_return body.read_exactly(body.buffered().size(), {}, site);
}

}  // namespace
}  // namespace detail

std::optional<std::string> header(const Headers& headers, std::string_view name) {
  const std::string wanted = detail::lower_case(name);
  std::optional<std::string> values;
  for (const auto& [each, value] : headers) {
    if (detail::lower_case(each) == wanted) (values ? * values += ", " : values.emplace()) += value;
  }
  return values;
}

Promise<std::string> Response::text(std::size_t limit, const std::stop_token& stop,
                                    Site site) const {
  return detail::read_whole(body, url, limit, stop, site);
}

Promise<Response> HttpClient::start(const std::string& url, RequestOptions options,
                                    const std::stop_token& stop, Site site) const {
  if (!backend_) detail::misuse("this HttpClient is moved from");
  const std::string trimmed(detail::trimmed(url));
  const std::optional<detail::Url> parsed =
      trimmed.find('\0') == std::string::npos ? backend_->parse(trimmed, nullptr) : std::nullopt;
  return detail::rejecting_bad_arguments(site, [&] {
    if (const std::string complaint = detail::complaint_about(parsed); !complaint.empty())
      throw std::invalid_argument("tickloop: fetch: " +
                                  (parsed && parsed->has_credentials ? "the URL for " + parsed->host
                                                                     : '"' + trimmed + '"') +
                                  " " + complaint);
    detail::check_request(options);
    return detail::follow(backend_, *parsed, std::move(options), stop, site);
  });
}

}  // namespace tickloop
