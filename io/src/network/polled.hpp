// A descriptor under one of the interfaces that streams, listeners and datagram sockets use. Loop
// thread only.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/descriptor.hpp"
#include "port/port.hpp"
#include "tickloop/transport.hpp"

namespace tickloop::detail {

/// Edge-triggered, so it is registered once and costs no call to epoll after that.
template <class Interface>
class Polled : public Interface, public Watcher {
 public:
  Polled() = default;
  Polled(Descriptor descriptor, Site site) { poll(std::move(descriptor), site); }

  bool may_have_input() const noexcept override { return readable_ || hung_up_; }
  void set_site(Site site) noexcept final { LoopResource::set_site(site); }
  std::string describe() const final { return "descriptor " + std::to_string(descriptor_.get()); }

 protected:
  static constexpr std::uint32_t input_events = EPOLLIN | EPOLLPRI;
  static constexpr std::uint32_t other_events = EPOLLOUT | EPOLLRDHUP | EPOLLET;

  void poll(Descriptor descriptor, Site site) {
    start_watching(descriptor.get(), input_events | other_events, site, false);
    descriptor_ = std::move(descriptor);
  }

  void on_events(std::uint32_t events) override {
    readable_ = readable_ || (events & (EPOLLIN | EPOLLERR)) != 0;
    hung_up_ = hung_up_ || (events & (EPOLLRDHUP | EPOLLHUP)) != 0;
    saw_urgent_data_ = saw_urgent_data_ || (events & EPOLLPRI) != 0;
    saw_error_ = saw_error_ || (events & (EPOLLERR | EPOLLHUP)) != 0;
    this->notify_now();
  }

  Descriptor descriptor_;
  bool readable_ = false;
  /// Stays set, since no further edge follows the end of the stream.
  bool hung_up_ = false;
  /// A read stops short at urgent data, though more may follow.
  bool saw_urgent_data_ = false;
  bool saw_error_ = false;
};

/// Sets whether closing `socket` resets its connection.
inline void reset_on_close(int socket, bool resets = true) noexcept {
  const linger at_once{.l_onoff = resets ? 1 : 0, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

inline iovec to_iovec(std::string_view piece) noexcept {
  return {const_cast<char*>(piece.data()), piece.size()};
}

/// Makes a system call that returns a count, and repeats it if a signal interrupts it.
template <class F>
Transfer transfer(const F& call) noexcept {
  const ssize_t count = uninterrupted(call);
  return count >= 0 ? Transfer{static_cast<std::size_t>(count)} : Transfer{.error = errno};
}

}  // namespace tickloop::detail
