#include "tcp/tcp_socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tcp/endpoint.hpp"

namespace tickloop::detail {
namespace {

Transfer to_transfer(ssize_t result) noexcept {
  return result >= 0 ? Transfer{static_cast<std::size_t>(result)} : Transfer{.error = errno};
}

/// Errors of a connection that died in the queue, after which accept(2) says to try again.
bool concerns_only_that_connection(int error) noexcept {
  constexpr std::array errors{ECONNABORTED, ENETDOWN,     EPROTO,     ENOPROTOOPT, EHOSTDOWN,
                              ENONET,       EHOSTUNREACH, EOPNOTSUPP, ENETUNREACH, EINTR};
  return std::ranges::find(errors, error) != errors.end();
}

}  // namespace

Descriptor open_tcp_socket(int family) noexcept {
  Descriptor made(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // An accepted socket inherits this from its listener.
  const int on = 1;
  if (made.valid()) setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return made;
}

int TcpSocket::pending_error() const noexcept {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Transfer TcpSocket::receive(std::span<char> room) {
  const Transfer got =
      to_transfer(uninterrupted([&] { return recv(socket_.get(), room.data(), room.size(), 0); }));
  // A short read has emptied a stream socket, as epoll(7) says, which saves the call that would
  // fail.
  if (got.error == EAGAIN || (got.bytes < room.size() && !saw_urgent_data_)) readable_ = false;
  return got;
}

Transfer TcpSocket::send(std::string_view bytes) {
  return to_transfer(uninterrupted(
      [&] { return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }));
}

int TcpSocket::end() {
  ended_ = true;
  if (shutdown(socket_.get(), SHUT_WR) == 0) return 0;
  const int error = errno;
  const int cause = pending_error();
  return cause != 0 ? cause : error == ENOTCONN ? 0 : error;
}

void TcpSocket::abort() noexcept {
  if (inherited()) return;
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

std::size_t TcpSocket::undelivered() const noexcept {
  int count = 0;
  ioctl(socket_.get(), SIOCOUTQ, &count);
  // The end of the stream counts as one byte.
  return static_cast<std::size_t>(std::max(count - (ended_ ? 1 : 0), 0));
}

void TcpSocket::block_for_input(Duration limit) noexcept {
  pollfd watched{socket_.get(), POLLIN, 0};
  poll(&watched, 1, static_cast<int>(limit / 1ms));
}

bool TcpSocket::connected_to_itself() const noexcept {
  Endpoint here;
  Endpoint there;
  return getsockname(socket_.get(), here.get(), &here.size) == 0 &&
         getpeername(socket_.get(), there.get(), &there.size) == 0 &&
         std::memcmp(&here.storage, &there.storage, sizeof here.storage) == 0;
}

int TcpAcceptor::accept(std::unique_ptr<Socket>& accepted) {
  while (true) {
    Endpoint peer;
    Descriptor connection(
        accept4(socket_.get(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const int error = connection.valid() ? 0 : errno;
    if (concerns_only_that_connection(error)) continue;
    if (error == EAGAIN) readable_ = false;
    if (error != 0) return error;
    try {
      accepted = std::make_unique<TcpSocket>(std::move(connection), peer.address(), site());
      return 0;
    } catch (const std::system_error& failure) {
      return failure.code().value();
    }
  }
}

}  // namespace tickloop::detail
