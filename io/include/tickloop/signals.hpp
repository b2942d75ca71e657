// Signals, as something to wait for. Loop thread only.
#pragma once

#include <csignal>
#include <memory>
#include <stop_token>
#include <vector>

#include "tickloop/io.hpp"

namespace tickloop {

namespace detail {
class SignalsCore;
}

/// While it lives, the signals have a handler of tickloop's in the whole process, and are unblocked
/// on this thread. When the last listener for a signal, or its `Io`, is destroyed, the earlier
/// action is back. Every listener, on any loop, gets every arrival.
class Signals {
 public:
  /// Throws `std::invalid_argument` for a signal that cannot be caught, or that a fault raises.
  Signals(Io& io, const std::vector<int>& numbers, Site site = Site::current());
  Signals(Signals&&) noexcept = default;
  Signals& operator=(Signals&&) noexcept = default;

  /// Gives the number of a signal that has come, also if that was before this call. It keeps
  /// `run()` going, unless this is unreferenced. One that is cancelled, is dropped or loses a
  /// choice takes no signal.
  [[nodiscard]] Promise<int> next(const std::stop_token& stop = {},
                                  Site site = Site::current()) const;

  void unref() const;
  void ref() const;

 private:
  [[nodiscard]] detail::SignalsCore& core() const;

  std::shared_ptr<detail::SignalsCore> core_;
};

}  // namespace tickloop
