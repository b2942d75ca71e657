// A descriptor that the loop polls. Loop thread only.
#pragma once

#include <cstdint>
#include <optional>

#include "core/resource.hpp"
#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

/// A loop with no watchers never polls. Events are epoll's event masks.
class Watcher : public LoopResource {
 public:
  /// Called in an I/O task. It may destroy the watcher.
  virtual void on_events(std::uint32_t events) = 0;

  /// Lets the watcher read shortly before `on_events`, in place of an EPOLLIN event. Must not run
  /// any callback. Returns the number of bytes read, or `nullopt` to receive EPOLLIN as usual.
  virtual std::optional<std::size_t> on_input_ahead() noexcept { return std::nullopt; }

  void on_loop_destroyed() noexcept override { stop_watching(); }
  /// Whether the watcher waits for nothing, so that a new watcher of the descriptor may replace it.
  virtual bool is_idle() const noexcept { return false; }
  /// Called when another watcher takes over the descriptor number, because this watcher was idle or
  /// its descriptor was closed. May destroy the watcher.
  virtual void on_replaced() noexcept { stop_watching(); }

 protected:
  Watcher() = default;
  ~Watcher() { stop_watching(); }

  /// With EPOLLET, the watcher must own the descriptor and close it when it stops. Otherwise it
  /// gets one event, and then must `rearm`. Throws `std::system_error`.
  void start_watching(int descriptor, std::uint32_t events, Site site, bool referenced);
  void rearm(std::uint32_t events);
  /// No event is delivered after this call, even one that is already queued.
  void stop_watching() noexcept;
  /// Like `stop_watching`, for an edge-triggered watcher whose descriptor stays open.
  void stop_watching_open_descriptor() noexcept {
    edge_triggered_ = false;
    stop_watching();
  }

 private:
  friend class Watchers;

  /// Includes the serial, so that events for an earlier watcher of the same number are ignored.
  std::uint64_t key() const noexcept {
    return std::uint64_t{serial_} << 32 | static_cast<std::uint32_t>(descriptor_);
  }

  int descriptor_ = -1;
  /// When `start_watching` was called.
  Stamp since_ = no_stamp;
  /// The events that the queued task will deliver.
  std::uint32_t events_ = 0;
  bool queued_ = false;
  std::uint32_t serial_ = 0;
  bool edge_triggered_ = false;
  /// epoll refuses regular files. As in `poll`, they are treated as always ready.
  bool always_ready_ = false;
};

}  // namespace tickloop::detail
