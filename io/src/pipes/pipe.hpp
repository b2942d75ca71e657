// The transport on pipes, terminals and other descriptors that are not our own sockets. Loop thread
// only.
#pragma once

#include <string>

#include "base/non_blocking.hpp"
#include "network/open_transport.hpp"
#include "network/polled.hpp"
#include "pool/io_core.hpp"

namespace tickloop::detail {

class Pipe : public Polled<SystemTransport>, IoDependent {
 public:
  /// `name` is for errors. If `io` is not null, reading is cancelled when `io` closes.
  Pipe(Medium medium, std::string name, IoCore* io, Site site);
  ~Pipe() override;

  /// Takes ownership of a descriptor that has its own O_NONBLOCK flag.
  void adopt(Descriptor descriptor, Sharing sharing = Sharing::none);
  /// Uses what `number` refers to, without changing its flags. Throws `std::system_error`.
  void borrow(int number);

  Transfer receive(std::span<char> room) override;
  Transfer send(std::span<const std::string_view> pieces) override;
  int end() override;
  bool may_have_input() const noexcept override {
    return io_is_gone_ || !descriptor_.valid() || Polled::may_have_input();
  }
  bool has_peer_ended() override;
  std::size_t undelivered() const noexcept override;
  bool is_borrowed_socket() const noexcept override { return sharing_ == Sharing::socket; }
  void assume_ready() noexcept override { readable_ = true; }
  Address peer() const override { return {name_}; }

 protected:
  /// Called while there is no descriptor. Returns 0 if it opened one, or else an error number.
  virtual int open() { return EBADF; }
  int ensure_open() { return descriptor_.valid() ? 0 : open(); }
  void close() noexcept;

 private:
  Medium medium() const noexcept override { return medium_; }
  // Cancels reading only. Writes continue.
  void on_io_closed() noexcept override {
    io_is_gone_ = true;
    notify();
  }

  Medium medium_;
  Sharing sharing_ = Sharing::none;
  std::string name_;
  bool is_terminal_ = false;
  bool io_is_gone_ = false;
};

/// Whether the poller can wait for a device. Any thread.
bool can_be_polled(int descriptor) noexcept;

}  // namespace tickloop::detail
