// Redis's protocol, RESP 2.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace resp {

/// A name and its arguments, as views of the bytes that they were parsed from.
using Command = std::vector<std::string_view>;

/// What the client sent is not RESP, or is too large.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Parses an array of strings, or a line of words, from the start of `bytes`. Gives its size, or 0
/// if it is not all there yet. An empty line gives an empty command. The words may have 32 MiB and
/// `spare_bytes`.
std::size_t parse_command(std::string_view bytes, Command& command, std::size_t spare_bytes = 0);

/// Whether `word` is `capitals` in either case.
bool is_named(std::string_view word, std::string_view capitals);

std::optional<std::int64_t> to_integer(std::string_view text);

std::string error_reply(std::string_view message);
std::string integer_reply(std::int64_t value);
std::string string_reply(std::string_view text);
inline constexpr std::string_view null_reply = "$-1\r\n";
inline constexpr std::string_view ok_reply = "+OK\r\n";
/// The same form serves for a command.
std::string array_of(const Command& strings);

}  // namespace resp
