#include "system/stream_socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

namespace tickloop::detail {
namespace {

/// Errors of a connection that died in the queue, after which accept(2) says to try again.
bool concerns_only_that_connection(int error) noexcept {
  constexpr std::array errors{ECONNABORTED, ENETDOWN,     EPROTO,     ENOPROTOOPT, EHOSTDOWN,
                              ENONET,       EHOSTUNREACH, EOPNOTSUPP, ENETUNREACH, EINTR};
  return std::ranges::find(errors, error) != errors.end();
}

}  // namespace

Descriptor open_stream_socket(int family, Duration keepalive) noexcept {
  Descriptor made(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made.valid() || family == AF_UNIX) return made;
  // An accepted socket inherits all of this from its listener.
  set_option(made, IPPROTO_TCP, TCP_NODELAY, 1);
  if (keepalive <= Duration::zero()) return made;
  constexpr std::int64_t longest_seconds = 32'767;
  constexpr int probes = 3;
  const auto seconds =
      static_cast<int>(std::clamp<std::int64_t>(keepalive / 1s, 1, longest_seconds));
  set_option(made, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(made, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  set_option(made, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / probes, 1));
  set_option(made, IPPROTO_TCP, TCP_KEEPCNT, probes);
  return made;
}

int StreamSocket::pending_error() const noexcept {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(descriptor_.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Transfer StreamSocket::receive(std::span<char> room) {
  const Transfer got =
      transfer([&] { return recv(descriptor_.get(), room.data(), room.size(), 0); });
  // A short read has emptied a TCP socket, as epoll(7) says, which saves a call that would return
  // EAGAIN. On a Unix socket the read may have stopped at a message that carries descriptors.
  if (got.error == EAGAIN ||
      (is_tcp_ && got.error == 0 && got.bytes < room.size() && !saw_urgent_data_)) {
    readable_ = false;
    if (std::exchange(ignores_input_, false)) rearm(input_events | other_events);
  }
  unread_events_ = 0;
  return got;
}

// While a slow reader leaves input waiting, each further packet would wake the loop for nothing.
void StreamSocket::on_events(std::uint32_t events) {
  constexpr std::uint8_t most_unread_events = 3;
  if ((events & EPOLLIN) != 0 && !ignores_input_ && ++unread_events_ == most_unread_events) {
    ignores_input_ = true;
    rearm(other_events);
  }
  Polled::on_events(events);
}

Transfer StreamSocket::send(std::span<const std::string_view> pieces) {
  if (pieces.size() > 1) return send_several(pieces);
  return transfer(
      [&] { return ::send(descriptor_.get(), pieces[0].data(), pieces[0].size(), send_flags()); });
}

[[gnu::noinline]] Transfer StreamSocket::send_several(
    std::span<const std::string_view> pieces) noexcept {
  std::array<iovec, most_pieces> parts;
  std::ranges::transform(pieces, parts.begin(), to_iovec);
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = pieces.size()};
  return transfer([&] { return sendmsg(descriptor_.get(), &message, send_flags()); });
}

Transfer StreamSocket::send_from(KernelPipe& pipe) noexcept {
  Transfer sent = pipe.send(descriptor_.get());
  // A `splice` that sent some bytes may have consumed the kernel's only report of a reset.
  if (sent.error == EPIPE && sent.bytes != 0 && !hung_up_) sent.error = ECONNRESET;
  return sent;
}

int StreamSocket::end() {
  ended_ = true;
  if (shutdown(descriptor_.get(), SHUT_WR) == 0) return 0;
  const int error = errno;
  const int cause = pending_error();
  return cause != 0 ? cause : error == ENOTCONN ? 0 : error;
}

void StreamSocket::abort() noexcept {
  if (!inherited()) reset_on_close(descriptor_.get());
}

std::size_t StreamSocket::undelivered() const noexcept {
  int count = 0;
  ioctl(descriptor_.get(), SIOCOUTQ, &count);
  // SIOCOUTQ counts the FIN as one byte.
  return static_cast<std::size_t>(std::max(count - (ended_ && is_tcp_ ? 1 : 0), 0));
}

std::optional<PeerCredentials> StreamSocket::credentials() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (is_tcp_ || getsockopt(descriptor_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return std::nullopt;
  return PeerCredentials{peer.pid, peer.uid, peer.gid};
}

Descriptor StreamSocket::release() noexcept {
  stop_watching_open_descriptor();
  return std::move(descriptor_);
}

int SocketAcceptor::accept(std::unique_ptr<Transport>& accepted) {
  while (true) {
    Endpoint peer;
    Descriptor connection(
        accept4(descriptor_.get(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const int error = connection.valid() ? 0 : errno;
    if (concerns_only_that_connection(error)) continue;
    if (error == EAGAIN) readable_ = false;
    if (error != 0) return error;
    set_buffers(connection, unix_options);
    try {
      const bool is_any = address.host == "0.0.0.0" || address.host == "::";
      accepted = std::make_unique<StreamSocket>(std::move(connection), peer, site(),
                                                is_any ? Address() : address);
      return 0;
    } catch (const std::system_error& failure) {
      return failure.code().value();
    }
  }
}

}  // namespace tickloop::detail
