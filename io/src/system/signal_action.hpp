// The process's signal handler. It counts arrivals and writes to one eventfd, which every listening
// loop watches edge-triggered and nobody reads. So the handler needs no list and no lock.
#pragma once

#include <cstdint>

#include "base/descriptor.hpp"

namespace tickloop::detail {

/// One listener's registration for one signal. Must be created and destroyed on the same thread.
class SignalAction {
 public:
  explicit SignalAction(int signal_number);
  SignalAction(const SignalAction&) = delete;
  SignalAction& operator=(const SignalAction&) = delete;
  ~SignalAction();

  /// Consumes one arrival of the signal. Returns false if there is none left.
  bool take_arrival() noexcept;

  /// Returns a descriptor that has an edge-triggered event after each arrival of any signal.
  static Descriptor open_edges();

  const int number;

 private:
  std::uint64_t taken_;
};

}  // namespace tickloop::detail
