// Waiting for signals. Loop thread only.
#pragma once

#include <csignal>
#include <memory>
#include <stop_token>
#include <vector>

#include "tickloop/io.hpp"

namespace tickloop {

/// While this object exists, tickloop handles the given signals for the whole process, and they are
/// unblocked on this thread. When the last `Signals` for a signal, or its `Io`, is destroyed, the
/// previous action is restored. Every `Signals`, on any loop, receives every delivery.
class Signals {
 public:
  /// Throws `std::invalid_argument` for a signal that cannot be caught, or that a fault raises.
  Signals(Io& io, const std::vector<int>& numbers, Site site = Site::current());
  Signals(Signals&&) noexcept = default;
  Signals& operator=(Signals&&) noexcept = default;

  /// Returns the number of a signal that has arrived, possibly before this call. A pending `next`
  /// keeps the loop alive. If it is cancelled, is dropped or loses a choice, it consumes no signal.
  [[nodiscard]] Promise<int> next(const std::stop_token& stop = {},
                                  Site site = Site::current()) const;

  /// Gives up the signals now, as the destructor would. Pending and later `next`s are cancelled.
  void close() const;

  /// Stops a pending `next` from keeping the loop alive.
  void unref() const;
  /// Undoes `unref`.
  void ref() const;

 private:
  [[nodiscard]] detail::SignalsCore& core() const;

  std::shared_ptr<detail::SignalsCore> core_;
};

}  // namespace tickloop
