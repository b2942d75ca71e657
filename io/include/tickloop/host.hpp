// A simulated machine, with a network, a disk and a program. Loop thread only.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tickloop/file_system.hpp"
#include "tickloop/http.hpp"
#include "tickloop/latency.hpp"
#include "tickloop/network.hpp"

namespace tickloop {

struct DiskOptions {
  /// How long each operation takes, except a sync.
  Latency latency = Latency::uniform(std::chrono::microseconds(20), std::chrono::microseconds(500));
  Latency sync_latency =
      Latency::uniform(std::chrono::milliseconds(1), std::chrono::milliseconds(10));
  /// The limit on the total size of all files, in bytes.
  std::uint64_t capacity = std::uint64_t{1} << 30;
  /// The share of reads, writes and syncs that fail with `std::errc::io_error`, from 0 to 1.
  double error_rate = 0;
  /// A crash tears a write only at multiples of this.
  std::size_t sector_bytes = 512;
};

/// Returned by `SimulatedNetwork::add_host`. A new host is up.
class Host : public Network {
 public:
  /// Returns the name that was passed to `add_host`.
  [[nodiscard]] virtual const std::string& name() const noexcept = 0;

  /// Returns the host's own disk, which is empty at first. A relative path starts from "/".
  [[nodiscard]] virtual FileSystem& files() noexcept = 0;
  /// Changes the disk's behaviour. Throws `std::invalid_argument` for a bad setting.
  virtual void set_disk(const DiskOptions& options) = 0;
  /// Sets how long each `offload` and `blocking` of the host's program takes. By default they take
  /// no time.
  virtual void set_job_time(const Latency& time) = 0;

  /// Calls `main` now as the host's program, and again at each restart, as a new copy if it can be
  /// copied. It may be a coroutine, and may take the `Host&`. Every coroutine, handler, task, timer
  /// and job that it starts, directly or indirectly, belongs to the host. If it rejects, that is an
  /// unhandled rejection. Throws `std::logic_error` the second time.
  template <class F>
  void start(F&& main, Site site = Site::current()) {
    auto full = detail::with_optional_arguments<Host&>(std::forward<F>(main));
    set_program([this, site, shared = std::make_shared<decltype(full)>(std::move(full))] {
      if constexpr (std::is_copy_constructible_v<decltype(full)>) {
        spawn([this, fresh = *shared]() mutable { return fresh(*this); }, site);
      } else {
        spawn([this, shared] { return (*shared)(*this); }, site);
      }
    });
  }

  /// Returns a client whose requests go to the handlers of `serve_http`, over this host's links.
  /// Nothing is encrypted.
  [[nodiscard]] virtual HttpClient http_client() = 0;
  /// Answers such requests at `port`, until the host crashes. `handler` turns an `HttpRequest` into
  /// an `HttpReply`, and may be a coroutine. If it throws, that is an unhandled rejection. The
  /// server does not keep the loop alive.
  template <class F>
  void serve_http(std::uint16_t port, F&& handler, Site site = Site::current()) {
    const auto answer = [site, shared = std::make_shared<std::decay_t<F>>(std::forward<F>(
                                   handler))](HttpRequest request) -> Promise<HttpReply> {
      return spawn([shared, request = std::move(
                                request)]() mutable { return (*shared)(std::move(request)); },
                   site);
    };
    start_http_server(port, answer, site);
  }

  /// Simulates a power failure. The program's work is destroyed without being resumed, and what its
  /// destructors send or write is discarded. Peers are not notified. The disk keeps what was
  /// synced, and any part of the rest. If the program itself calls this, it continues until it
  /// suspends, but its sends and writes are discarded.
  virtual void crash() = 0;
  /// Crashes the host if it is up, brings it up, and runs its program again.
  virtual void restart() = 0;
  /// Suspends the host's program until `resume`. Its sockets still accept connections and bytes.
  virtual void pause() = 0;
  /// Continues the program after `pause`.
  virtual void resume() = 0;
  /// Returns false between a crash and the next restart.
  [[nodiscard]] virtual bool up() const noexcept = 0;

 private:
  void start_http_server(std::uint16_t port, std::function<Promise<HttpReply>(HttpRequest)> handler,
                         Site site);
  virtual void set_program(std::function<void()> program) = 0;
};

}  // namespace tickloop
