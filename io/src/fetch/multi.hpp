// libcurl's multi interface, driven by the loop's poller and timers. Loop thread only.
#pragma once

#include <curl/curl.h>
#include <map>
#include <memory>

#include "port/port.hpp"

namespace tickloop::detail {

class Download;

/// It never keeps the loop running: a fetch's timeout does, and then a read of its body.
class Multi final : LoopResource, public std::enable_shared_from_this<Multi> {
 public:
  Multi();
  ~Multi() { close(); }

  /// Throws on another thread, and once the loop is gone.
  void check_usable() const;
  void add(CURL* handle, Download& download, Site site);
  void remove(CURL* handle) noexcept;
  using LoopResource::out_of_reach;

 private:
  class Socket;

  std::string describe() const override { return "HttpClient"; }
  void on_loop_destroyed() noexcept override { close(); }
  void on_shutdown() noexcept override { fail_all(); }
  void fail_all() noexcept;
  void close() noexcept;

  static int on_socket(CURL* handle, curl_socket_t socket, int wanted, void* self,
                       void* data) noexcept;
  static int on_timer(CURLM* multi, long milliseconds, void* self) noexcept;
  void act(curl_socket_t socket, int events);

  CURLM* multi_ = nullptr;
  std::map<CURL*, Download*> downloads_;
  std::map<curl_socket_t, std::shared_ptr<Socket>> sockets_;
  TimerId timer_;
};

}  // namespace tickloop::detail
