// Makes libcurl's handles ready for use. Any thread.
#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>

#include "base/descriptor.hpp"
#include "tickloop/http.hpp"

namespace tickloop::detail {

using EasyHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using MultiHandle = std::shared_ptr<CURLM>;

/// A client's options, and what their files held.
struct ClientSettings : HttpOptions {
  /// Throws `std::invalid_argument`.
  explicit ClientSettings(const HttpOptions& options);

  std::string certificate;
  std::string key;
};

/// Throws `std::runtime_error` if libcurl cannot start.
void start_libcurl();
/// Throws `std::system_error`.
MultiHandle make_multi_handle();
/// The same with the trusted certificates loaded, which blocks for tens of milliseconds.
MultiHandle make_secure_multi_handle(const HttpOptions& options);
void set_trusted_issuers(CURL* handle, const HttpOptions& options) noexcept;

/// Neither end is valid if that fails.
std::array<Descriptor, 2> socket_pair() noexcept;

/// EMFILE or ENFILE if there is no descriptor to spare, which libcurl reports as many other errors.
/// Otherwise 0.
int descriptor_shortage() noexcept;

/// libcurl makes socket pairs or pipes for itself that a program which the host starts would
/// inherit. This is made just before, and finds them by the numbers that were free.
class NextDescriptorPair {
 public:
  NextDescriptorPair() noexcept;
  int first() const noexcept { return numbers_[0]; }
  /// For a caller that has found `first` to be libcurl's.
  void close_on_exec() const noexcept;

 private:
  std::array<int, 2> numbers_{-1, -1};
};

}  // namespace tickloop::detail
