// Calls back when a descriptor is ready. Loop thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tickloop/site.hpp"

namespace tickloop {

namespace detail {
class UserWatcher;
}

enum class Interest : std::uint8_t {
  read,
  write,
  both,
  none,  ///< The watch makes no call, even after a hang-up, and does not keep `run()` going.
};

/// After a hang-up or an error, both of the first two are as the interest asked, so that the next
/// call on the descriptor tells what happened.
struct Readiness {
  bool readable;
  bool writable;
  bool hung_up;
};

/// Made by `Loop::watch`. Its callback runs as I/O for as long as the descriptor is ready, until
/// the watch is stopped or destroyed, which the callback may do. It keeps `run()` going. The
/// descriptor stays the caller's, to close after that.
class [[nodiscard]] Watch {
 public:
  Watch() noexcept = default;
  Watch(Watch&& other) noexcept = default;
  Watch& operator=(Watch other) noexcept {
    watcher_.swap(other.watcher_);
    return *this;
  }
  ~Watch() { stop(); }

  /// Also follows a descriptor that was closed and reopened under the same number. Throws
  /// `std::system_error` if the number is closed.
  void set_interest(Interest interest);
  void stop() noexcept;
  void unref();
  void ref();

 private:
  friend class Loop;

  Watch(int descriptor, Interest interest, std::function<void(Readiness)> callback, Site site);
  [[nodiscard]] detail::UserWatcher& watcher() const;

  std::shared_ptr<detail::UserWatcher> watcher_;
};

}  // namespace tickloop
