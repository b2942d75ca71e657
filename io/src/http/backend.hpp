// What differs between the real `HttpClient` and a simulated host's. Loop thread only.
#pragma once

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

  /// `text` may be relative to `base`, unless that is null. Returns nothing if it is no URL.
  virtual std::optional<Url> parse(const std::string& text, const Url* base) const = 0;
  /// One request, with no redirect. It sets the idle timeout of the body. `url` and `request` last
  /// until it has settled.
  virtual Promise<Response> exchange(const Url& url, const RequestOptions& request,
                                     const std::stop_token& stop, Site site) = 0;
};

std::string lower_case(std::string_view text);

}  // namespace tickloop::detail
