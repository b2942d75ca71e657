// Calls back when a descriptor is ready. Loop thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tickloop/detail/base/access.hpp"
#include "tickloop/site.hpp"

namespace tickloop {

enum class Interest : std::uint8_t {
  read,
  write,
  both,
  none,  ///< The watch makes no call, even after a hang-up, and does not keep the loop alive.
};

/// After a hang-up or an error, `readable` and `writable` are set according to the watch's
/// interest, so that the next read or write on the descriptor reports what happened.
struct Readiness {
  bool readable;
  bool writable;
  bool hung_up;
};

/// Returned by `Loop::watch`. Its callback runs in an I/O task for as long as the descriptor is
/// ready, until the watch is stopped or destroyed, which the callback may do. A watch keeps the
/// loop alive. The caller still owns the descriptor, and must close it only after the watch has
/// stopped.
class [[nodiscard]] Watch {
 public:
  Watch() noexcept = default;
  Watch(Watch&& other) noexcept = default;
  Watch& operator=(Watch other) noexcept {
    watcher_.swap(other.watcher_);
    return *this;
  }
  ~Watch() { stop(); }

  /// Changes what the watch waits for. Also follows a descriptor that was closed and reopened under
  /// the same number. Throws `std::system_error` if the descriptor is closed.
  void set_interest(Interest interest);
  /// Ends the watch. Its callback is not called again.
  void stop() noexcept;
  /// Stops the watch from keeping the loop alive.
  void unref();
  /// Undoes `unref`.
  void ref();

 private:
  friend class Loop;

  Watch(int descriptor, Interest interest, std::function<void(Readiness)> callback, Site site);
  [[nodiscard]] detail::UserWatcher& watcher() const;

  std::shared_ptr<detail::UserWatcher> watcher_;
};

}  // namespace tickloop
