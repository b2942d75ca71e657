// The parts that differ between the real and the simulated `HttpClient`. Loop thread only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "tickloop/http.hpp"

namespace tickloop::detail {

struct Url {
  /// Without its fragment.
  std::string text;
  /// In lower case.
  std::string scheme;
  std::string host;
  std::uint16_t port = 0;
  bool has_credentials = false;
};

class HttpBackend {
 public:
  virtual ~HttpBackend() = default;

  /// `text` may be relative to `base`, unless that is null. Returns `nullopt` for an invalid URL.
  virtual std::optional<Url> parse(const std::string& text, const Url* base) const = 0;
  /// Makes one request without following redirects, and sets the body's idle timeout. `url` and
  /// `request` stay valid until the promise settles.
  virtual Promise<Response> exchange(const Url& url, const RequestOptions& request,
                                     const std::stop_token& stop, Site site) = 0;
};

std::string lower_case(std::string_view text);

/// Ignores the case of `text`. The `choices` must be in lower case.
inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, lower_case(text)) != choices.end();
}

inline std::string_view trimmed(std::string_view text) noexcept {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace tickloop::detail
