#include "gateway.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string_view>

namespace gateway {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_head = 8192;
/// Such a file is read first, so that it shares a packet with its head.
constexpr std::size_t largest_small_file = 16'384;
constexpr std::size_t most_idle_upstreams = 256;
constexpr tl::Duration patience = 30s;

std::string head_of(std::string_view status, std::uint64_t length = 0) {
  return "HTTP/1.1 " + std::string(status) + "\r\nContent-Length: " + std::to_string(length) +
         "\r\n\r\n";
}

/// `name` is in lower case, with its colon. The result is empty if `head` has no such field.
std::string_view field(std::string_view head, std::string_view name) {
  const auto same = [](unsigned char letter, char wanted) {
    return std::tolower(letter) == wanted;
  };
  for (std::size_t end = 0; (end = head.find("\r\n")) != std::string_view::npos;) {
    head.remove_prefix(end + 2);
    if (!std::ranges::equal(head.substr(0, name.size()), name, same)) continue;
    const std::size_t start = head.find_first_not_of(' ', name.size());
    return head.substr(start, head.find("\r\n") - start);
  }
  return {};
}

/// The target of a GET without a body, or nothing.
std::optional<std::string> target_of(std::string_view head) {
  const std::string_view line = head.substr(0, head.find("\r\n"));
  if (!line.starts_with("GET /") || !line.ends_with(" HTTP/1.1") ||
      !field(head, "content-length:").empty() || !field(head, "transfer-encoding:").empty())
    return std::nullopt;
  const std::string_view target = line.substr(4, line.rfind(' ') - 4);
  const auto is_visible = [](unsigned char letter) { return std::isgraph(letter) != 0; };
  if (!std::ranges::all_of(target, is_visible) || target.find("/..") != std::string_view::npos)
    return std::nullopt;
  return std::string(target);
}

std::optional<std::uint64_t> length_of_body(std::string_view head) {
  if (head.substr(std::min<std::size_t>(8, head.size())).starts_with(" 204")) return 0;
  const std::string_view text = field(head, "content-length:");
  std::uint64_t length = 0;
  if (std::from_chars(text.begin(), text.end(), length).ec != std::errc()) return std::nullopt;
  return length;
}

}  // namespace

tl::Promise<void> Gateway::converse(tl::Stream client) {
  client.set_idle_timeout(patience);
  if (settings_.tls) {
    client = co_await tl::tls_accept(client, *settings_.tls);
  }
  for (bool goes_on = true; goes_on;) {
    const std::string head =
        co_await tl::with_timeout(client.read_until("\r\n\r\n", longest_head), patience);
    if (head.empty()) break;
    const std::optional<std::string> target = target_of(head);
    goes_on = target && field(head, "connection:") != "close";
    if (!target) {
      client.send(head_of("400 Bad Request"));
    } else if (*target == "/health") {
      client.send(head_of("200 OK"));
    } else if (settings_.upstream != 0 && target->starts_with("/proxy/")) {
      co_await answer_from_upstream(client, *target);
    } else {
      co_await answer_from_disk(client, *target);
    }
    if (!client.send("")) co_await client.drain();
  }
}

tl::Promise<void> Gateway::answer_from_disk(const tl::Stream& client, std::string target) {
  const std::filesystem::path path = settings_.root.native() + target.substr(0, target.find('?'));
  const tl::Settled<tl::File> opened = co_await tl::settled(io_.open(path));
  if (!opened.value || opened.value->info().type != std::filesystem::file_type::regular) {
    const bool is_shortage = opened.error() == std::errc::too_many_files_open;
    client.send(head_of(is_shortage ? "503 Service Unavailable" : "404 Not Found"));
    co_return;
  }
  const std::uint64_t size = opened.value->info().size;
  if (size <= largest_small_file) {
    const std::string body = co_await opened.value->read_at(0, size);
    client.send(head_of("200 OK", body.size()) + body);
    co_return;
  }
  client.send(head_of("200 OK", size));
  co_await tl::send_file(*opened.value, client, {.length = size});
}

tl::Promise<void> Gateway::answer_from_upstream(const tl::Stream& client, std::string target) {
  tl::Stream upstream;
  const std::string request = "GET " + target + " HTTP/1.1\r\nHost: localhost\r\n\r\n";
  const tl::Settled<std::string> head = co_await tl::settled(ask_upstream(request, upstream));
  const std::optional<std::uint64_t> length =
      head.value ? length_of_body(*head.value) : std::nullopt;
  if (!length) {
    client.send(head_of("502 Bad Gateway"));
    co_return;
  }
  client.send(*head.value);
  co_await tl::copy(upstream, client, {.bytes = length, .end = false});
  if (field(*head.value, "connection:") != "close" && idle_upstreams_.size() < most_idle_upstreams)
    idle_upstreams_.push_back(std::move(upstream));
}

tl::Promise<std::string> Gateway::ask_upstream(std::string request, tl::Stream& upstream) {
  while (true) {
    const bool is_new = idle_upstreams_.empty();
    if (is_new) {
      upstream =
          co_await tl::with_timeout(network_.connect("127.0.0.1", settings_.upstream), patience);
      upstream.set_idle_timeout(patience);
    } else {
      upstream = std::move(idle_upstreams_.back());
      idle_upstreams_.pop_back();
    }
    upstream.send(request);
    try {
      std::string head = co_await upstream.read_until("\r\n\r\n", longest_head);
      if (is_new || !head.empty()) co_return head;
    } catch (const std::system_error& error) {
      // The other server may have closed an idle connection, and a GET is safe to repeat.
      if (is_new || error.code() == std::errc::timed_out ||
          error.code() == std::errc::operation_canceled)
        throw;
    }
  }
}

}  // namespace gateway
