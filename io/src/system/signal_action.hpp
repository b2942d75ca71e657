// The process's handler for a signal. It counts arrivals and writes to one eventfd, which every
// listening loop watches for edges and nobody reads. So the handler needs no list and no lock.
#pragma once

#include <cstdint>

#include "base/descriptor.hpp"

namespace tickloop::detail {

/// One listener's hold on one signal. It is made and destroyed on one thread.
class SignalAction {
 public:
  explicit SignalAction(int signal_number);
  SignalAction(const SignalAction&) = delete;
  SignalAction& operator=(const SignalAction&) = delete;
  ~SignalAction();

  /// Returns whether the signal has come more often than this has said so.
  bool take_arrival() noexcept;

  /// A descriptor that has an edge after each arrival of any signal.
  static Descriptor open_edges();

  const int number;

 private:
  std::uint64_t taken_;
};

}  // namespace tickloop::detail
