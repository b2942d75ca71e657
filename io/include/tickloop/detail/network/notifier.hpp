// How a transport tells its stream that it is ready. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tickloop::detail {

class OpenTransport;
class SystemTransport;

/// What a stream's bytes go into, which decides how it ends.
enum class Medium : std::uint8_t {
  custom,  ///< A user's transport.
  tcp,     ///< Real or simulated.
  unix_socket,
  child,     ///< A pipe to or from a child process.
  borrowed,  ///< A descriptor that stays the caller's.
  file,      ///< A pipe or a terminal that was opened by its path.
  standard,  ///< It belongs to the whole program, so nothing ends or breaks it.
};

class ReadinessListener {
 public:
  /// Called in an I/O task. It may destroy what called it, and the listener too.
  virtual void on_ready() = 0;
  /// Called anywhere.
  virtual void on_ready_later() {}
  /// `on_ready` is about to be called for input. Returns how many bytes this has read already.
  virtual std::size_t read_ahead() noexcept { return 0; }
  /// Its simulated host has crashed. It may destroy what called it.
  virtual void on_crash() noexcept {}

 protected:
  ~ReadinessListener() = default;
};

/// Tells its listener that a call which returned EAGAIN is worth trying again.
class Notifier {
 public:
  /// For an I/O task. It may destroy this.
  void notify_now() const {
    if (listener != nullptr) listener->on_ready();
  }

  ReadinessListener* listener = nullptr;
};

}  // namespace tickloop::detail
