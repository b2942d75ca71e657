// Watches one of libcurl's descriptors on the loop. Loop thread only.
#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>

#include "port/port.hpp"

namespace tickloop::detail {

class CurlSocket final : public Watcher, public std::enable_shared_from_this<CurlSocket> {
 public:
  /// `act` is called with the descriptor and libcurl's readiness bits.
  CurlSocket(int number, std::function<void(int, int)> act) noexcept
      : number_(number), act_(std::move(act)) {}

  /// Marks the descriptor as a new connection, as opposed to the socket of a name lookup.
  void on_opened() noexcept;
  /// Watches for `events`. Zero means that libcurl no longer waits for the socket, and may close
  /// it.
  void want(std::uint32_t events, Site site);
  /// Called after each call into libcurl that opened the socket or stopped waiting for it.
  void watch_if_idle(Site site);

  /// Pauses the download. libcurl's own pause loses bytes or spins in some versions, and not
  /// polling is not enough, since its timers read too. So the descriptor number is redirected to
  /// `silent`, a socket that is never readable or writable.
  void hold(const Descriptor& silent) noexcept;
  void resume();

  /// How many bytes the kernel has not yet delivered to the peer.
  std::size_t undelivered() const noexcept;
  /// How many times the socket has been ready.
  std::uint64_t wake_ups = 0;
  /// True if the server closed the connection while it was idle, and we have shut it down.
  bool has_ended = false;
  /// An HTTP/2 server may send frames while the connection is idle.
  bool is_http2 = false;

 private:
  std::string describe() const override { return "a connection of an HttpClient"; }
  void on_events(std::uint32_t events) override;
  void on_shutdown() noexcept override {}
  void give_number_back() noexcept;
  bool is_our_connection() const noexcept;
  void end_idle_connection() noexcept;

  const int number_;
  const std::function<void(int, int)> act_;
  std::uint32_t wanted_ = 0;
  bool is_held_ = false;
  /// The connection's inode, or 0 if this is not a connection.
  ino_t inode_ = 0;
  /// A duplicate of the socket, while it is paused by `hold` or is connecting.
  Descriptor copy_;
};

}  // namespace tickloop::detail
