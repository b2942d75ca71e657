// libcurl's multi interface, driven by the loop's poller and timers. Loop thread only.
#pragma once

#include <map>
#include <vector>

#include "fetch/curl_setup.hpp"
#include "fetch/curl_socket.hpp"

namespace tickloop::detail {

class Download;

/// Never keeps the loop alive; pending reads of its downloads do.
class Multi final : LoopResource, public std::enable_shared_from_this<Multi> {
 public:
  explicit Multi(MultiHandle handle);
  ~Multi() { close(); }

  /// False once the loop is destroyed, or once this has closed itself to drop the many idle
  /// connections left by a burst.
  bool is_open() const noexcept { return attached(); }
  void add(CURL* handle, Download& download, Site site);
  void remove(CURL* handle) noexcept;
  /// Restarts a transfer. Returns false on failure.
  bool restart(CURL* handle) noexcept {
    return curl_multi_remove_handle(multi_.get(), handle) == CURLM_OK &&
           curl_multi_add_handle(multi_.get(), handle) == CURLM_OK;
  }
  /// Whether the server closed this connection while it was idle.
  bool has_ended(curl_socket_t number) const noexcept {
    const auto found = sockets_.find(number);
    return found != sockets_.end() && found->second->has_ended;
  }
  /// Pauses the download after the current call into libcurl returns.
  void hold_later(CURL* handle) { full_.push_back(handle); }

 private:
  std::string describe() const override { return "HttpClient"; }
  void on_loop_destroyed() noexcept override { close(); }
  void on_shutdown() noexcept override { fail_all(); }
  void fail_all() noexcept;
  void close() noexcept;

  static curl_socket_t on_open(void* download, curlsocktype purpose,
                               curl_sockaddr* address) noexcept;
  static int on_close(void* self, curl_socket_t number) noexcept;
  static int on_lookup(void* resolver, void* reserved, void* self) noexcept;
  static int on_socket(CURL* handle, curl_socket_t number, int wanted, void* self,
                       void* data) noexcept;
  static int on_timer(CURLM* multi, long milliseconds, void* self) noexcept;
  void act(curl_socket_t number, int events) noexcept;
  void act_on_time() noexcept { act(CURL_SOCKET_TIMEOUT, 0); }
  const std::shared_ptr<CurlSocket>& socket_at(curl_socket_t number);
  const Descriptor& silent_socket() noexcept;

  MultiHandle multi_;
  std::map<CURL*, Download*> downloads_;
  std::size_t most_downloads_ = 0;
  std::map<curl_socket_t, std::shared_ptr<CurlSocket>> sockets_;
  // Collected during the current call into libcurl, and handled after it returns.
  std::vector<CURL*> full_;
  std::vector<std::weak_ptr<CurlSocket>> unwanted_;
  std::vector<NextDescriptorPair> lookups_;
  bool has_unwatched_ = false;
  std::array<Descriptor, 2> silent_;
  TimerId timer_;
  TimerId idle_timer_;
  /// Polls before libcurl's timer runs, so that a request does not reuse a connection that the
  /// server has just closed.
  LastPoll<Multi, &Multi::act_on_time> on_time_{*this, Site()};
};

}  // namespace tickloop::detail
