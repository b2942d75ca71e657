#include "service.hpp"

#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket.hpp>
#include <tickloop/asio.hpp>

#include "files.hpp"

namespace web {
namespace {

namespace tl = tickloop;
namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;
using namespace std::chrono_literals;

using Request = http::request<http::string_body>;

constexpr tl::Duration patience = 30s;
constexpr tl::Duration time_to_drain = 10s;
constexpr std::size_t most_clients = 4096;
constexpr std::size_t longest_body = 8192;
constexpr std::size_t longest_message = 1 << 20;

/// Such as "0.17": the loop, and the connection on it.
const tl::Local<std::string> log_tag;

std::string path_of(const Request& request) {
  return std::string(request.target().substr(0, request.target().find('?')));
}

class Service {
 public:
  Service(tl::CoreLoop& core, Settings settings) : core_(core), settings_(std::move(settings)) {
    if (settings_.certificate.empty()) return;
    certificate_changes_ = core_.io.watch_path(settings_.certificate);
    tls_.emplace(tls_options());
  }

  tl::Promise<void> run(std::shared_ptr<Service> self) {
    const tl::Signals signals(core_.io, {SIGTERM, SIGINT});
    // The first loop listens first, because the port may be left to the system.
    if (core_.index == 0) listen(settings_.port);
    const auto ports =
        co_await core_.gather(core_.index == 0 ? listener_.address().port : settings_.port);
    if (core_.index != 0) listen(ports[0]);
    // The loop keeps this until every loop has finished, so the others may call it until then.
    const auto services = co_await core_.gather(std::move(self));
    for (const std::shared_ptr<Service>& each : services) services_.push_back(each.get());
    if (core_.index == 0) log("Listening on " + to_string(listener_.address()));

    const auto until_a_signal = tl::with_scope([&](tl::Scope& serving) {
      serving.spawn([this] { return accept_clients(); });
      if (tls_) serving.spawn([this] { return reload_certificates(); });
      return signals.next().then([&serving] { serving.cancel(); });
    });
    co_await until_a_signal;
    listener_.close();
    draining_.request_stop();
    if ((co_await tl::settled(tl::with_timeout(clients_.join(), time_to_drain))).reason)
      log("Some requests were cut off");
    co_await clients_.close();
    // A stop gives the bytes that slow clients have yet to take only the grace of the `Io`.
    co_await core_.gather(true);
    core_.stop();
  }

 private:
  void log(const std::string& line) const {
    const std::string* tag = log_tag.get();
    output_.send((tag != nullptr ? "[" + *tag + "] " : "") + line + '\n');
  }

  void listen(std::uint16_t port) {
    listener_ = tl::TcpNetwork(core_.io).listen("127.0.0.1", port,
                                                {.reuse_port = core_.senders.size() > 1});
  }

  [[nodiscard]] tl::TlsOptions tls_options() const {
    return {.certificates = {{settings_.certificate}}};
  }

  tl::Promise<void> reload_certificates() {
    const auto load = [options = tls_options()] { return tl::TlsContext(options); };
    while (true) {
      co_await certificate_changes_.next();
      try {
        tls_ = co_await core_.io.blocking(load);
        log("Reloaded the certificate");
      } catch (const std::invalid_argument& error) {
        log(std::string("Kept the old certificate: ") + error.what());
      }
    }
  }

  tl::Promise<void> accept_clients() {
    for (std::uint64_t count = 1;; ++count) {
      tl::Permit place = co_await places_.acquire();
      const tl::Stream client = co_await listener_.accept();
      log_tag.run(std::to_string(core_.index) + '.' + std::to_string(count),
                  [&] { clients_.spawn([&] { return attend(client, std::move(place)); }); });
    }
  }

  /// A client that fails is no failure of the service.
  tl::Promise<void> attend(tl::Stream client, tl::Permit /*place*/) {
    try {
      client.set_idle_timeout(patience);
      if (tls_) {
        client = co_await tl::tls_accept(client, *tls_, draining_.get_token());
      }
      co_await converse(tl::AsioStream(client));
    } catch (const std::exception& error) {
      log(error.what());
    }
  }

  tl::Promise<void> converse(tl::AsioStream client) {
    beast::flat_buffer buffer;
    for (bool goes_on = true; goes_on;) {
      // Between requests, a drain or the idle timeout ends the connection.
      if (buffer.size() == 0 && client.stream().buffered().empty()) {
        const auto more = co_await tl::settled(client.stream().read_more(draining_.get_token()));
        if (more.value.value_or(0) == 0) co_return;
      }
      http::request_parser<http::string_body> parser;
      parser.body_limit(longest_body);
      const auto read = co_await tl::settled(
          tl::with_timeout(http::async_read(client, buffer, parser, tl::use_promise), patience));
      if (read.reason) {
        co_await reply(client, Request(), http::status::bad_request);
        std::rethrow_exception(read.reason);
      }
      Request request = parser.release();
      if (path_of(request) == "/echo" && websocket::is_upgrade(request)) {
        co_await echo(std::move(client), std::move(request));
        co_return;
      }
      goes_on = request.keep_alive() && !draining_.stop_requested();
      request.keep_alive(goes_on);
      co_await answer(client, request);
    }
  }

  tl::Promise<void> answer(tl::AsioStream& client, const Request& request) {
    const bool has_body = request.method() == http::verb::get;
    if (!has_body && request.method() != http::verb::head) {
      co_await reply(client, request, http::status::method_not_allowed);
    } else if (path_of(request) == "/metrics") {
      const std::string page = co_await metrics();
      co_await reply(client, request, http::status::ok, page.size(), "text/plain; version=0.0.4");
      if (has_body) co_await client.stream().write(page);
    } else {
      co_await answer_from_disk(client, request, has_body);
    }
  }

  tl::Promise<void> answer_from_disk(tl::AsioStream& client, const Request& request,
                                     bool has_body) {
    const std::string target = path_of(request);
    const auto find = [&] { return find_file(settings_.root, target); };
    const std::optional<std::filesystem::path> path = co_await core_.io.blocking(find);
    if (!path) {
      co_await reply(client, request, http::status::not_found);
      co_return;
    }
    const tl::Settled<tl::File> file = co_await tl::settled(core_.io.open(*path));
    if (!file.value) {
      const bool is_denied = file.error() == std::errc::permission_denied;
      co_await reply(client, request,
                     is_denied ? http::status::forbidden : http::status::service_unavailable);
      co_return;
    }
    const std::uint64_t size = file.value->info().size;
    co_await reply(client, request, http::status::ok, size, media_type_of(*path));
    if (has_body) co_await tl::send_file(*file.value, client.stream(), {.length = size});
  }

  /// Writes the head of a response.
  tl::Promise<void> reply(tl::AsioStream& client, const Request& request, http::status status,
                          std::uint64_t length = 0, const char* type = "text/plain") const {
    log(std::string(request.method_string()) + ' ' + std::string(request.target()) + ' ' +
        std::to_string(static_cast<int>(status)));
    http::response<http::empty_body> head(status, request.version());
    head.set(http::field::content_type, type);
    if (status == http::status::method_not_allowed) head.set(http::field::allow, "GET, HEAD");
    head.content_length(length);
    head.keep_alive(request.keep_alive() && status != http::status::bad_request);
    co_await http::async_write(client, head, tl::use_promise);
  }

  tl::Promise<std::string> metrics() const {
    std::vector<tl::LabelledSnapshot> loops;
    for (std::size_t index = 0; index < services_.size(); ++index) {
      const auto take = [service = services_[index]] { return service->monitor_.snapshot(); };
      tl::Snapshot snapshot = co_await core_.senders[index].call(take);
      loops.push_back({{{"loop", std::to_string(index)}}, std::move(snapshot)});
    }
    co_return tl::to_prometheus(loops);
  }

  tl::Promise<void> echo(tl::AsioStream client, Request request) {
    client.stream().set_idle_timeout(10 * patience);
    websocket::stream<tl::AsioStream, false> socket(std::move(client));
    socket.read_message_max(longest_message);
    co_await socket.async_accept(request, tl::use_promise);
    log("WebSocket opened");
    for (beast::flat_buffer message;; message.clear()) {
      const tl::Promise<std::size_t> read = socket.async_read(message, tl::use_promise);
      const auto got =
          co_await tl::settled(tl::with_timeout(read, tl::Duration::max(), draining_.get_token()));
      if (got.error() == beast::error_code(websocket::error::closed)) break;
      if (draining_.stop_requested()) {
        co_await socket.async_close(websocket::close_code::going_away, tl::use_promise);
        break;
      }
      if (got.reason) std::rethrow_exception(got.reason);
      socket.text(socket.got_text());
      co_await socket.async_write(message.data(), tl::use_promise);
    }
    log("WebSocket closed");
  }

  tl::CoreLoop& core_;
  const Settings settings_;
  const tl::Stream output_ = tl::standard_output(core_.io);
  const tl::Monitor monitor_{core_.loop};
  /// Of every loop, by index.
  std::vector<const Service*> services_;
  tl::PathWatch certificate_changes_;
  std::optional<tl::TlsContext> tls_;
  tl::Listener listener_;
  const tl::Semaphore places_{most_clients};
  std::stop_source draining_;
  tl::Scope clients_;
};

}  // namespace

tl::Promise<void> serve(tl::CoreLoop& core, Settings settings) {
  const auto service = std::make_shared<Service>(core, std::move(settings));
  co_await service->run(service);
}

}  // namespace web
