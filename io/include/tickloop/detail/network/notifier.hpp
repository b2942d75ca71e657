// How a transport notifies its stream that it is ready. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tickloop::detail {

class OpenTransport;
class SystemTransport;

/// The kind of endpoint under a stream, which decides how the stream is closed.
enum class Medium : std::uint8_t {
  custom,  ///< A user's transport.
  tcp,     ///< Real or simulated.
  unix_socket,
  child,     ///< A pipe to or from a child process.
  borrowed,  ///< A descriptor that the caller still owns.
  file,      ///< A pipe or a terminal that was opened by its path.
  standard,  ///< Shared by the whole program, so never ended or marked broken.
};

class ReadinessListener {
 public:
  /// Called in an I/O task. May destroy both the caller and the listener.
  virtual void on_ready() = 0;
  /// Like `on_ready`, but may be called outside an I/O task, so it only schedules the work.
  virtual void on_ready_later() {}
  /// Called shortly before `on_ready` for input. May buffer input, and returns the bytes read.
  virtual std::size_t read_ahead() noexcept { return 0; }
  /// Called when the simulated host crashes. May destroy the caller.
  virtual void on_crash() noexcept {}

 protected:
  ~ReadinessListener() = default;
};

/// Notifies its listener when a call that returned EAGAIN is worth retrying.
class Notifier {
 public:
  /// Call only in an I/O task. May destroy this object.
  void notify_now() const {
    if (listener != nullptr) listener->on_ready();
  }

  ReadinessListener* listener = nullptr;
};

}  // namespace tickloop::detail
