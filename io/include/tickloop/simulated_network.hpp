// A network inside the process, with faults that a seed determines. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "tickloop/host.hpp"
#include "tickloop/io.hpp"

namespace tickloop {

struct FaultOptions;

/// One direction between two hosts.
struct LinkOptions {
  Latency latency = Latency::uniform(std::chrono::milliseconds(1), std::chrono::milliseconds(10));
  double bytes_per_second = std::numeric_limits<double>::infinity();
  /// The share of packets that are lost, from 0 to 1.
  double loss = 0;
  /// The share of datagrams that arrive twice, from 0 to 1.
  double duplication = 0;
};

struct NetworkOptions {
  /// By default it comes from the loop's seed.
  std::optional<std::uint64_t> seed{};
  /// For every link that `set_link` has not changed.
  LinkOptions link{};
  /// How many bytes of a stream may be sent and not yet read.
  std::size_t window = 65'536;
};

struct FetchOptions {
  /// A fetch whose request or reply was lost rejects with `std::errc::timed_out` after this long.
  Duration timeout = std::chrono::seconds(30);
};

enum class Direction : std::uint8_t { both, one_way };

/// On the steady clock the pool holds each packet in flight, and posts its arrival through the
/// inbox. On the simulated clock the same model runs with no waiting.
///
/// A bad setting or an unknown host is a `std::invalid_argument`, except that connecting to or
/// fetching from an unknown host rejects with `host_unreachable`. Destroying the network crashes
/// the hosts that were started, and breaks its streams.
class SimulatedNetwork {
 public:
  /// Creates a network with no hosts.
  explicit SimulatedNetwork(Io& io, const NetworkOptions& options = {});
  SimulatedNetwork(const SimulatedNetwork&) = delete;
  SimulatedNetwork& operator=(const SimulatedNetwork&) = delete;
  ~SimulatedNetwork();

  /// Adds a host and returns it. The host lives as long as the network. It listens at its
  /// name, "*", "0.0.0.0" or "::".
  Host& add_host(const std::string& name);
  /// Returns the host that was added under `name`.
  [[nodiscard]] Host& host(const std::string& name);

  /// `handler` turns each request to `host` into its reply. It may be a coroutine. An exception
  /// from it rejects the caller's promise.
  template <class F>
  void serve(const std::string& host, F&& handler, Site site = Site::current()) {
    set_handler(host,
                [site, shared = std::make_shared<std::decay_t<F>>(std::forward<F>(handler))](
                    std::string request) -> Promise<std::string> {
                  return spawn(
                      [shared, request = std::move(request)]() mutable {
                        return (*shared)(std::move(request));
                      },
                      site);
                });
  }

  /// `HttpClient::fetch` without HTTP: sends one request and returns its reply, each a single
  /// packet that can be lost or overtaken. Rejects with `connection_refused` if `to` has no
  /// handler.
  Promise<std::string> fetch(const std::string& from, const std::string& to, std::string request,
                             FetchOptions options = {}, const std::stop_token& stop = {},
                             Site site = Site::current());

  // These work while the network runs. `Direction::one_way` is from `a` to `b`.

  /// Changes the link between two hosts.
  void set_link(const std::string& a, const std::string& b, const LinkOptions& link,
                Direction direction = Direction::both);
  /// Every packet is lost, those in flight too, until `heal`.
  void partition(const std::string& a, const std::string& b, Direction direction = Direction::both);
  /// Ends a `partition`.
  void heal(const std::string& a, const std::string& b, Direction direction = Direction::both);
  /// Packets wait at the end of the link until `release`.
  void hold(const std::string& a, const std::string& b, Direction direction = Direction::both);
  /// Ends a `hold`, and delivers the held packets.
  void release(const std::string& a, const std::string& b, Direction direction = Direction::both);
  /// Both ends of every connection between the two get `connection_reset`.
  void reset(const std::string& a, const std::string& b);

 private:
  friend Promise<void> inject_faults(SimulatedNetwork& network, const FaultOptions& options,
                                     Site site);

  void set_handler(const std::string& host,
                   std::function<Promise<std::string>(std::string)> handler);

  std::shared_ptr<detail::NetworkModel> network_;
};

}  // namespace tickloop
