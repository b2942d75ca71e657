#include "protocol.hpp"

#include <algorithm>
#include <charconv>

namespace resp {
namespace {

constexpr std::size_t most_words = 4096;
constexpr std::size_t most_bytes = 32 << 20;
constexpr std::size_t longest_line = 65'536;

/// Takes a line such as "$5\r\n" from `rest`, and gives its number. Empty if it is not all there.
std::optional<std::size_t> take_length(std::string_view& rest, char mark, std::size_t most) {
  constexpr std::size_t longest = 24;
  std::size_t length = 0;
  if (rest.size() < 2) return std::nullopt;
  const std::string_view head = rest.substr(0, longest);
  const auto [end, error] = std::from_chars(head.begin() + 1, head.end(), length);
  const auto size = static_cast<std::size_t>(end - head.begin()) + 2;
  if (rest[0] != mark || error != std::errc() || size > longest ||
      (size <= rest.size() && (end[0] != '\r' || end[1] != '\n')))
    throw ProtocolError(std::string("expected '") + mark + "' and a length");
  if (length > most) throw ProtocolError("a command may have 4,096 words and 32 MiB");
  if (size > rest.size()) return std::nullopt;
  rest.remove_prefix(size);
  return length;
}

std::size_t parse_line(std::string_view bytes, Command& command) {
  const std::size_t end = bytes.substr(0, longest_line).find('\n');
  if (end == std::string_view::npos) {
    if (bytes.size() >= longest_line) throw ProtocolError("a line may have 64 KiB");
    return 0;
  }
  for (std::string_view rest = bytes.substr(0, end); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\r"));
    if (!word.empty()) command.push_back(word);
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return end + 1;
}

std::string header(char mark, std::int64_t number) {
  return mark + std::to_string(number) + "\r\n";
}

}  // namespace

std::size_t parse_command(std::string_view bytes, Command& command, std::size_t spare_bytes) {
  command.clear();
  if (!bytes.starts_with('*')) return parse_line(bytes, command);
  std::string_view rest = bytes;
  const std::optional<std::size_t> words = take_length(rest, '*', most_words);
  if (!words) return 0;
  for (std::size_t room = most_bytes + spare_bytes; command.size() < *words;) {
    const std::optional<std::size_t> length = take_length(rest, '$', room);
    if (!length || rest.size() < *length + 2) return 0;
    if (rest.substr(*length, 2) != "\r\n")
      throw ProtocolError("a string is longer than its length");
    command.push_back(rest.substr(0, *length));
    rest.remove_prefix(*length + 2);
    room -= *length;
  }
  return bytes.size() - rest.size();
}

bool is_named(std::string_view word, std::string_view capitals) {
  return std::ranges::equal(word, capitals, [](char letter, char capital) {
    return letter == capital || letter == capital - 'A' + 'a';
  });
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string error_reply(std::string_view message) {
  // It may quote the client, whose line breaks must not end it.
  std::string line(message.substr(0, 200));
  std::ranges::replace_if(line, [](char letter) { return letter == '\r' || letter == '\n'; }, ' ');
  return "-ERR " + line + "\r\n";
}

std::string integer_reply(std::int64_t value) { return header(':', value); }

std::string string_reply(std::string_view text) {
  std::string reply = header('$', std::ssize(text));
  reply.append(text).append("\r\n");
  return reply;
}

std::string array_of(const Command& strings) {
  std::string array = header('*', std::ssize(strings));
  for (const std::string_view each : strings) array += string_reply(each);
  return array;
}

}  // namespace resp
