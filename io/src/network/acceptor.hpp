// What a network provides for a `Listener`. Loop thread only.
#pragma once

#include <memory>

#include "tickloop/network.hpp"

namespace tickloop::detail {

class Acceptor : public Notifier {
 public:
  virtual ~Acceptor() = default;

  /// Sets `accepted` and returns 0, or returns an error number. After EAGAIN, the listener is
  /// notified when a retry may succeed.
  virtual int accept(std::unique_ptr<Transport>& accepted) = 0;
  /// False only if accepting would return EAGAIN.
  virtual bool may_have_input() const noexcept = 0;
  /// Sets the source location that its I/O tasks are attributed to.
  virtual void set_site(Site /*site*/) noexcept {}

  Address address;
};

/// Throws `std::invalid_argument` for a bad setting.
void check_options(const ListenOptions& options);

}  // namespace tickloop::detail
