// A descriptor that the loop polls. Loop thread only.
#pragma once

#include <cstdint>
#include <optional>

#include "core/resource.hpp"
#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

/// A loop that has none never polls. Events are epoll's.
class Watcher : public LoopResource {
 public:
  /// Called in an I/O task. It may destroy the watcher.
  virtual void on_events(std::uint32_t events) = 0;

  /// May take the place of EPOLLIN, shortly before `on_events`. It must run no callback. Returns
  /// how many bytes it has read, or nothing if it wants that event after all.
  virtual std::optional<std::size_t> on_input_ahead() noexcept { return std::nullopt; }

  void on_loop_destroyed() noexcept override { stop_watching(); }
  /// Whether it waits for nothing, and gives way to another watcher.
  virtual bool is_idle() const noexcept { return false; }
  /// Another watcher has its number now, because it was idle or its descriptor was closed. It may
  /// destroy the watcher.
  virtual void on_replaced() noexcept { stop_watching(); }

 protected:
  Watcher() = default;
  ~Watcher() { stop_watching(); }

  /// With EPOLLET, the watcher must own the descriptor and close it when it stops. Otherwise it
  /// gets one event, and then must `rearm`. Throws `std::system_error`.
  void start_watching(int descriptor, std::uint32_t events, Site site, bool referenced);
  void rearm(std::uint32_t events);
  /// No event comes after this, though one may have been queued.
  void stop_watching() noexcept;
  /// The same, for an edge-triggered one whose descriptor stays open.
  void stop_watching_open_descriptor() noexcept {
    edge_triggered_ = false;
    stop_watching();
  }

 private:
  friend class Watchers;

  /// With the serial, an event for an earlier watcher of the same descriptor number finds nobody.
  std::uint64_t key() const noexcept {
    return std::uint64_t{serial_} << 32 | static_cast<std::uint32_t>(descriptor_);
  }

  int descriptor_ = -1;
  /// When it began to watch.
  Stamp since_ = no_stamp;
  /// Those that the queued task will deliver.
  std::uint32_t events_ = 0;
  bool queued_ = false;
  std::uint32_t serial_ = 0;
  bool edge_triggered_ = false;
  /// epoll refuses regular files, which `poll` takes as always ready.
  bool always_ready_ = false;
};

}  // namespace tickloop::detail
