// A small server that answers HTTP GET on loopback, until Ctrl-C. Usage: example-http PORT
#include <sys/resource.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <string>
#include <string_view>
#include <tickloop/tickloop.hpp>

namespace tl = tickloop;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t longest_head = 8192;

struct Response {
  std::string text;
  bool keep_alive;
};

Response respond(std::string_view status, std::string_view body, bool keep_alive) {
  return {"HTTP/1.1 " + std::string(status) +
              "\r\nContent-Type: text/plain\r\nContent-Length: " + std::to_string(body.size()) +
              (keep_alive ? "" : "\r\nConnection: close") + "\r\n\r\n" + std::string(body),
          keep_alive};
}

Response answer(std::string head) {
  const std::string line = head.substr(0, head.find("\r\n"));
  if (!line.ends_with(" HTTP/1.1") && !line.ends_with(" HTTP/1.0"))
    return respond("400 Bad Request", "", false);
  if (!line.starts_with("GET ")) return respond("501 Not Implemented", "", false);

  // A body is never read, so nothing after one can be taken for a request.
  std::ranges::transform(head, head.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  const auto has = [&](const char* header) { return head.find(header) != std::string::npos; };
  const bool last = line.ends_with("1.0") || has("\nconnection: close") ||
                    has("\ncontent-length:") || has("\ntransfer-encoding:");
  return respond("200 OK", "Hello from tickloop\n", !last);
}

tl::Promise<void> converse(tl::Stream stream) {
  stream.set_idle_timeout(30s);
  try {
    for (bool keep_alive = true; keep_alive;) {
      // The limit is on the whole head, so that a client cannot hold on by sending a byte now and
      // then.
      std::string head =
          co_await tl::with_timeout(stream.read_until("\r\n\r\n", longest_head), 30s);
      if (head.empty()) break;
      Response response = answer(std::move(head));
      keep_alive = response.keep_alive;
      if (!stream.send(std::move(response.text))) co_await stream.drain();
    }
  } catch (const std::system_error& error) {
    // Otherwise the client has gone or is silent, or the server is stopping.
    if (error.code() == std::errc::message_size)
      stream.send(respond("431 Request Header Fields Too Large", "", false).text);
  }
}

tl::Promise<void> serve(tl::Scope& clients, tl::Listener listener, const tl::Signals& signals) {
  while (true) {
    const auto event = co_await tl::select(signals.next(), listener.accept());
    if (event.index() == 0) co_return clients.cancel();
    // By value: under a limit, the scope may call this after `event` is gone.
    clients.spawn([stream = std::get<1>(event)] { return converse(stream); });
  }
}

void run(std::uint16_t port) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork network(io);
  const tl::Signals signals(io, {SIGINT, SIGTERM});
  tl::Listener listener = network.listen("127.0.0.1", port);
  std::printf("Listening on http://%s/\n", to_string(listener.address()).c_str());
  static_cast<void>(std::fflush(stdout));
  loop.run_until(tl::with_scope(
      [&](tl::Scope& clients) { return serve(clients, std::move(listener), signals); }));
  std::printf("Stopped: %s\n", to_string(loop.shutdown({.deadline = 2s})).c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view word = argc == 2 ? argv[1] : "";
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), port);
  if (error != std::errc() || end != word.end()) {
    static_cast<void>(
        std::fputs("usage: example-http PORT    (from 0 to 65535; 0 picks a free one)\n", stderr));
    return 2;
  }
  try {
    run(port);
  } catch (const std::system_error& failure) {
    static_cast<void>(std::fprintf(stderr, "example-http: %s\n", failure.what()));
    return 1;
  }
}
