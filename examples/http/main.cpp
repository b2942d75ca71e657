// A small server that answers HTTP GET on loopback, until Ctrl-C. Usage: example-http PORT
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <csignal>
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
  if (head.size() > longest_head) return respond("431 Request Header Fields Too Large", "", false);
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

tl::Promise<void> converse(tl::Loop& loop, tl::Stream stream, std::stop_token stop) {
  const auto hang_up_if_silent = [&] { return loop.after(30s, [stream] { stream.reset(); }); };
  tl::TimerId patience = hang_up_if_silent();
  const std::stop_callback on_stop(stop, [&] { stream.close(); });
  try {
    for (std::string input;;) {
      const std::size_t end = input.find("\r\n\r\n");
      if (end == std::string::npos && input.size() <= longest_head) {
        const std::string more = co_await stream.read(longest_head);
        if (more.empty()) break;
        input += more;
        continue;
      }
      Response response = answer(input.substr(0, end));
      co_await stream.write(std::move(response.text));
      if (!response.keep_alive) break;
      input.erase(0, end + 4);
      loop.clear(std::exchange(patience, hang_up_if_silent()));
    }
  } catch (const std::system_error&) {
    stream.reset();  // The client has gone, or the server is stopping.
  }
  loop.clear(patience);
}

tl::Promise<void> serve(tl::Loop& loop, tl::Listener listener, tl::Scope& scope) {
  while (!scope.token().stop_requested()) {
    try {
      const tl::Stream stream = co_await listener.accept(scope.token());
      scope.spawn([&](const std::stop_token& stop) { return converse(loop, stream, stop); });
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::operation_canceled) std::printf("%s\n", error.what());
    }
  }
}

/// Signals as a descriptor, which the loop can watch.
int open_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

void run(std::uint16_t port) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  tl::Loop loop;
  tl::Io io(loop);
  tl::TcpNetwork network(io);
  tl::Scope scope;
  tl::Watch signals = loop.watch(open_stop_signals(), tl::Interest::read, [&] { loop.stop(); });
  tl::Listener listener = network.listen("127.0.0.1", port);
  std::printf("Listening on http://%s/\n", to_string(listener.address()).c_str());
  static_cast<void>(std::fflush(stdout));
  serve(loop, std::move(listener), scope);
  loop.run();

  signals.stop();
  scope.cancel();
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
