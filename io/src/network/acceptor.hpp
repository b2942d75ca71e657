// What a network provides for a `Listener`. Loop thread only.
#pragma once

#include <memory>

#include "tickloop/network.hpp"

namespace tickloop::detail {

class Acceptor : public Notifier {
 public:
  virtual ~Acceptor() = default;

  /// Returns an error number, or 0 and a connection. After EAGAIN its listener will be notified.
  virtual int accept(std::unique_ptr<Transport>& accepted) = 0;
  /// False only if accepting would return EAGAIN.
  virtual bool may_have_input() const noexcept = 0;
  /// Where its I/O tasks are said to come from.
  virtual void set_site(Site /*site*/) noexcept {}

  Address address;
};

/// Throws `std::invalid_argument` for a bad setting.
void check_options(const ListenOptions& options);

}  // namespace tickloop::detail
