// The kernel's sockets, behind the interface that streams and listeners use. Loop thread only.
#pragma once

#include <sys/epoll.h>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "network/socket.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

/// Edge-triggered, so a socket is registered once and costs no call to epoll after that.
template <class Interface>
class EpollSocket : public Interface, public Watcher {
 public:
  EpollSocket(Descriptor socket, Address place, Site site) : socket_(std::move(socket)) {
    this->address = std::move(place);
    start_watching(socket_.get(), EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET, site,
                   false);
  }

  bool may_have_input() const noexcept final { return readable_ || hung_up_; }
  void set_site(Site site) noexcept final { LoopResource::set_site(site); }
  std::string describe() const final { return "socket " + to_string(this->address); }

 protected:
  Descriptor socket_;
  bool readable_ = false;
  /// No edge will follow the end of the stream.
  bool hung_up_ = false;
  /// A read stops short at urgent data, though more may follow.
  bool saw_urgent_data_ = false;

 private:
  void on_events(std::uint32_t events) final {
    readable_ = readable_ || (events & EPOLLIN) != 0;
    hung_up_ = hung_up_ || (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    saw_urgent_data_ = saw_urgent_data_ || (events & EPOLLPRI) != 0;
    this->notify();
  }
};

class TcpSocket final : public EpollSocket<Socket> {
 public:
  using EpollSocket::EpollSocket;

  /// How a connect has ended: 0, or an error number.
  int pending_error() const noexcept;

  Transfer receive(std::span<char> room) override;
  Transfer send(std::string_view bytes) override;
  int end() override;
  void abort() noexcept override;
  std::size_t undelivered() const noexcept override;
  bool is_real() const noexcept override { return true; }
  void block_for_input(Duration limit) noexcept override;
  bool inherited() const noexcept override { return process_id() != process_; }
  /// Connecting to a local port that nobody listens on can pick that very port for this end.
  bool connected_to_itself() const noexcept;

 private:
  pid_t process_ = process_id();
  bool ended_ = false;
};

class TcpAcceptor final : public EpollSocket<Acceptor> {
 public:
  using EpollSocket::EpollSocket;

  int accept(std::unique_ptr<Socket>& accepted) override;
};

/// Never blocks, has Nagle's algorithm off, and is closed on `exec`. Invalid on failure, with
/// `errno`.
Descriptor open_tcp_socket(int family) noexcept;

}  // namespace tickloop::detail
