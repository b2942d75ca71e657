// HTTP between simulated hosts. Each request has its own connection, so it is subject to every
// fault of a stream. On the wire, a message is its size and then its fields, each with its size. A
// response's body follows the message.
#include <charconv>

#include "http/backend.hpp"
#include "pool/await_at.hpp"
#include "simulated/network_model.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop {
namespace detail {
namespace {

using Fields = std::vector<std::string>;
using HttpHandler = std::function<Promise<HttpReply>(HttpRequest)>;

std::string with_size(const std::string& bytes) {
  return std::to_string(bytes.size()) + ":" + bytes;
}

std::string encode(const Fields& first, const Headers& headers) {
  std::string message;
  for (const std::string& field : first) message += with_size(field);
  for (const auto& [name, value] : headers) message += with_size(name) + with_size(value);
  return with_size(message);
}

std::size_t size_in(std::string_view text) noexcept {
  std::size_t size = 0;
  std::from_chars(text.data(), text.data() + text.size(), size);
  return size;
}

/// Returns the fields, of which there are at least `count`, and the headers that follow those.
Promise<std::pair<Fields, Headers>> read_message(Stream stream, std::size_t count,
                                                 std::stop_token stop, Site site) {
  const std::size_t size = size_in(co_await AwaitAt(stream.read_until(":", 24, stop, site), site));
  const std::string message = co_await AwaitAt(stream.read_exactly(size, stop, site), site);
  Fields fields;
  for (std::string_view rest = message; rest.find(':') != std::string_view::npos;) {
    fields.emplace_back(rest.substr(rest.find(':') + 1, size_in(rest)));
    rest.remove_prefix(rest.find(':') + 1 + fields.back().size());
  }
  if (fields.size() < count)
    throw os_error(EPROTO, "HTTP with " + to_string(stream.peer()) +
                               ", which does not use serve_http or http_client");
  Headers headers;
  for (std::size_t index = count; index + 1 < fields.size(); index += 2)
    headers.emplace_back(fields[index], fields[index + 1]);
  co_return std::pair(std::move(fields), std::move(headers));
}

Promise<void> answer_request(Stream stream, HttpHandler handler, Site site) {
  AwaitAt read(settled(read_message(stream, 3, {}, site), site), site);
  auto message = co_await read;
  if (!message.value) co_return;
  auto& [fields, headers] = *message.value;
  AwaitAt handled(handler({fields[0], fields[1], std::move(headers), std::move(fields[2])}), site);
  const HttpReply reply = co_await handled;
  AwaitAt written(settled(stream.write(encode({std::to_string(reply.status)}, reply.headers) +
                                           (fields[0] != "HEAD" ? reply.body : ""),
                                       {}, site),
                          site),
                  site);
  co_await written;
}

Promise<void> accept_requests(Listener listener, HttpHandler handler, Site site) {
  while (true) {
    AwaitAt accepted(settled(listener.accept({}, site), site), site);
    Settled<Stream> connection = co_await accepted;
    if (!connection.value) co_return;
    answer_request(std::move(*connection.value), handler, site);
  }
}

/// Where the path begins, in a URL with a host.
std::size_t path_start(const std::string& url) noexcept {
  return std::min(url.find_first_of("/?", url.find("//") + 2), url.size());
}

Promise<Response> ask(Promise<Stream> connecting, std::string request, Duration timeout,
                      std::stop_token stop, Site site) {
  const Stream stream = co_await AwaitAt(std::move(connecting), site);
  stream.set_idle_timeout(timeout);
  stream.send(std::move(request), site);
  auto [fields, headers] = co_await AwaitAt(read_message(stream, 1, stop, site), site);
  co_return Response{static_cast<int>(size_in(fields[0])), std::move(headers), {}, stream};
}

class SimulatedBackend final : public HttpBackend {
 public:
  explicit SimulatedBackend(SimulatedHost& host)
      : network_(host.network.shared_from_this()), host_(host) {}

  std::optional<Url> parse(const std::string& reference, const Url* base) const override {
    std::string text = reference.substr(0, reference.find('#'));
    if (base != nullptr && text.find(':') >= text.find_first_of("/?")) text = resolve(text, *base);
    const std::size_t slashes = text.find("://");
    if (slashes == std::string::npos) return std::nullopt;
    const std::string authority = text.substr(slashes + 3, path_start(text) - slashes - 3);
    if (!text.substr(path_start(text)).starts_with('/')) text.insert(path_start(text), "/");
    const std::size_t colon = authority.find(':');
    Url url{text, lower_case(text.substr(0, slashes)), authority.substr(0, colon)};
    const std::size_t port = colon != std::string::npos ? size_in(authority.substr(colon + 1))
                             : url.scheme == "https"    ? 443
                                                        : 80;
    url.port = static_cast<std::uint16_t>(port);
    url.has_credentials = authority.find('@') != std::string::npos;
    return url.has_credentials || (!url.host.empty() && port != 0 && port == url.port)
               ? std::optional(url)
               : std::nullopt;
  }

  Promise<Response> exchange(const Url& url, const RequestOptions& request,
                             const std::stop_token& stop, Site site) override {
    const auto connect = [&] { return host_.connect(url.host, url.port, std::stop_token(), site); };
    return ask(with_timeout(connect, request.timeout, stop, site),
               encode({request.method, url.text.substr(path_start(url.text)), request.body},
                      request.headers),
               request.timeout, stop, site);
  }

 private:
  static std::string resolve(const std::string& relative, const Url& base) {
    if (relative.starts_with("//")) return base.scheme + ":" + relative;
    const std::string page = base.text.substr(0, base.text.find('?'));
    if (relative.empty() || relative.starts_with('?')) return page + relative;
    const std::size_t query = std::min(relative.find('?'), relative.size());
    const std::filesystem::path path =
        std::filesystem::path(page.substr(path_start(page))).remove_filename() /
        relative.substr(0, query);
    return page.substr(0, path_start(page)) + path.lexically_normal().native() +
           relative.substr(query);
  }

  std::shared_ptr<NetworkModel> network_;
  SimulatedHost& host_;
};

}  // namespace

HttpClient SimulatedHost::http_client() {
  return Access::make<HttpClient>(std::make_shared<SimulatedBackend>(*this));
}

}  // namespace detail

void Host::start_http_server(std::uint16_t port,
                             std::function<Promise<HttpReply>(HttpRequest)> handler, Site site) {
  Listener listener = listen("*", port, {}, site);
  listener.unref();
  detail::accept_requests(std::move(listener), std::move(handler), site);
}

}  // namespace tickloop
