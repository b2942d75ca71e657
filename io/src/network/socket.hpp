// What a network must provide: sockets that never block. `Stream` and `Listener` do the rest, so
// that it is the same on every network. Loop thread only.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "base/process.hpp"
#include "tickloop/network.hpp"

namespace tickloop::detail {

/// A count of bytes, or an error number. EAGAIN means that its owner will be notified.
struct Transfer {
  std::size_t bytes = 0;
  int error = 0;
};

class ReadinessListener {
 public:
  /// Called in an I/O task. It may destroy the socket, and the owner too.
  virtual void on_ready() = 0;

 protected:
  ~ReadinessListener() = default;
};

class ReadinessSource {
 public:
  virtual ~ReadinessSource() = default;

  /// False only if reading or accepting would give EAGAIN.
  virtual bool may_have_input() const noexcept = 0;
  /// Where its I/O tasks are said to come from.
  virtual void set_site(Site /*site*/) noexcept {}

  /// For an I/O task. It may destroy this.
  void notify() const {
    if (owner != nullptr) owner->on_ready();
  }
  ReadinessListener* owner = nullptr;
  Address address;
};

/// Its address is the peer's. Destroying it closes the connection in good order.
class Socket : public ReadinessSource {
 public:
  /// No bytes and no error is the end of the stream.
  virtual Transfer receive(std::span<char> room) = 0;
  virtual Transfer send(std::string_view bytes) = 0;
  /// Gives an error number, or 0.
  virtual int end() = 0;
  /// Makes the destructor reset the connection instead.
  virtual void abort() noexcept = 0;
  /// How many of the bytes that `send` took have not reached the peer's host. After `end`, the
  /// owner is notified when there are none.
  virtual std::size_t undelivered() const noexcept = 0;
  /// Whether its peer lives by the steady clock, whichever clock the loop has.
  virtual bool is_real() const noexcept { return false; }
  /// For a real one: blocks until there may be input, for `limit` at most.
  virtual void block_for_input(Duration /*limit*/) noexcept {}
  /// In a child of `fork`, which must leave the connection to its parent.
  virtual bool inherited() const noexcept { return false; }
};

class Acceptor : public ReadinessSource {
 public:
  /// Gives an error number, or 0 and a socket.
  virtual int accept(std::unique_ptr<Socket>& accepted) = 0;
};

/// A pointer to `core` whose last copy calls `release`. The core's own tasks do not count.
template <class Core>
std::shared_ptr<Core> user_handle(const std::shared_ptr<Core>& core) {
  return {core.get(), [core](Core* /*same*/) {
            if (core->out_of_reach("a Stream or Listener")) {
              leak(core);
            } else {
              core->release();
            }
          }};
}

Stream make_stream(std::unique_ptr<Socket> socket, Site site);
Listener make_listener(std::unique_ptr<Acceptor> acceptor, Site site);

}  // namespace tickloop::detail
