// Creates and configures libcurl's handles. Any thread.
#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>

#include "base/descriptor.hpp"
#include "tickloop/http.hpp"

namespace tickloop::detail {

using EasyHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using MultiHandle = std::shared_ptr<CURLM>;

/// A client's options, and the contents of its certificate and key files.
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
/// Like `make_multi_handle`, but also loads the trusted certificates, which blocks for tens of
/// milliseconds.
MultiHandle make_secure_multi_handle(const HttpOptions& options);
void set_trusted_issuers(CURL* handle, const HttpOptions& options) noexcept;

/// Returns two invalid descriptors on failure.
std::array<Descriptor, 2> socket_pair() noexcept;

/// Returns EMFILE or ENFILE if descriptors have run out, and otherwise 0. libcurl reports that
/// condition as many other errors.
int descriptor_shortage() noexcept;

/// libcurl creates internal socket pairs or pipes that the application's child processes would
/// inherit. Construct this just beforehand: it records the next two free descriptor numbers.
class NextDescriptorPair {
 public:
  NextDescriptorPair() noexcept;
  int first() const noexcept { return numbers_[0]; }
  /// Sets FD_CLOEXEC on the pair. The caller must have checked that `first` belongs to libcurl.
  /// Returns false if another thread has taken the second number.
  bool close_on_exec() const noexcept;

 private:
  std::array<int, 2> numbers_{-1, -1};
};

}  // namespace tickloop::detail
