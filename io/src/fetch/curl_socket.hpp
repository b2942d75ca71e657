// A descriptor of libcurl's, as the loop watches it. Loop thread only.
#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>

#include "port/port.hpp"

namespace tickloop::detail {

class CurlSocket final : public Watcher, public std::enable_shared_from_this<CurlSocket> {
 public:
  /// `act` is given the number and libcurl's bits for what is ready.
  CurlSocket(int number, std::function<void(int, int)> act) noexcept
      : number_(number), act_(std::move(act)) {}

  /// It is a new connection, and not the end of a name lookup.
  void on_opened() noexcept;
  /// With no `events`, libcurl no longer waits for it, and may be about to close it.
  void want(std::uint32_t events, Site site);
  /// Comes after each call into libcurl in which it was opened, or no longer wanted.
  void watch_if_idle(Site site);

  /// Stops the download. libcurl's own pause loses bytes or spins in some versions, and merely not
  /// to poll is not enough, since its timers read too. So its number is given to `silent`, a socket
  /// that can neither be read nor written.
  void hold(const Descriptor& silent) noexcept;
  void resume();

  /// How many bytes the system has yet to get to the peer.
  std::size_t undelivered() const noexcept;
  /// How often it has been ready.
  std::uint64_t wake_ups = 0;
  /// The server closed it while it was idle, and it has been shut down.
  bool has_ended = false;
  /// Such a server may send frames while the connection is idle.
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
  /// Of a connection, or 0.
  ino_t inode_ = 0;
  /// The socket itself, while it is held or connects.
  Descriptor copy_;
};

}  // namespace tickloop::detail
