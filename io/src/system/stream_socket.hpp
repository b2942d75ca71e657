// The kernel's TCP and Unix stream sockets. Loop thread only.
#pragma once

#include "network/acceptor.hpp"
#include "network/open_transport.hpp"
#include "network/polled.hpp"
#include "system/endpoint.hpp"

namespace tickloop::detail {

class StreamSocket final : public Polled<SystemTransport> {
 public:
  /// `local` is empty if it is not known.
  StreamSocket(Descriptor socket, const Endpoint& peer, Site site, Address local = {})
      : Polled(std::move(socket), site),
        peer_(peer.address()),
        local_(local.port != 0 ? std::move(local) : local_endpoint(descriptor_).address()),
        is_tcp_(peer.storage.ss_family != AF_UNIX) {}

  /// The result of a connect, valid after the first notification: 0, or an error number.
  int connect_error() const noexcept { return saw_error_ ? pending_error() : 0; }
  /// Connecting to a local port that nobody listens on can pick that very port for this end.
  bool connected_to_itself() const { return local_ == peer_; }

  Transfer receive(std::span<char> room) override;
  Transfer send(std::span<const std::string_view> pieces) override;
  int end() override;
  void abort() noexcept override;
  std::size_t undelivered() const noexcept override;
  bool has_peer_ended() override { return hung_up_ || saw_error_; }
  Address peer() const override { return peer_; }
  Address local() const override { return local_; }

  void assume_ready() noexcept override { readable_ = true; }
  Descriptor release() noexcept override;
  Transfer receive_into(KernelPipe& pipe, std::size_t most) noexcept override {
    unread_events_ = 0;
    return pipe.fill(descriptor_.get(), std::nullopt, most);
  }
  Transfer send_from(KernelPipe& pipe) noexcept override;

 private:
  Medium medium() const noexcept override { return is_tcp_ ? Medium::tcp : Medium::unix_socket; }
  std::optional<PeerCredentials> credentials() const override;
  void on_events(std::uint32_t events) override;
  std::optional<std::size_t> on_input_ahead() noexcept override {
    readable_ = true;
    return listener != nullptr ? listener->read_ahead() : 0;
  }
  Transfer send_several(std::span<const std::string_view> pieces) noexcept;

  int send_flags() const noexcept { return MSG_NOSIGNAL | (end_follows ? MSG_MORE : 0); }
  int pending_error() const noexcept;

  Address peer_;
  Address local_;
  bool is_tcp_;
  bool ended_ = false;
  /// Input events since the last read.
  std::uint8_t unread_events_ = 0;
  /// True while input events are turned off, which lasts until a read empties the socket.
  bool ignores_input_ = false;
};

class SocketAcceptor : public Polled<Acceptor> {
 public:
  SocketAcceptor(Descriptor socket, Site site) : Polled(std::move(socket), site) {
    address = local_endpoint(descriptor_).address();
  }

  // Unregisters first, since another process's copy of the socket would keep it in the epoll set.
  ~SocketAcceptor() override { stop_watching_open_descriptor(); }

  int accept(std::unique_ptr<Transport>& accepted) override;

  /// Kept for the buffer sizes, which a Unix socket does not inherit from its listener.
  ListenOptions unix_options;
};

/// Returns a non-blocking, close-on-exec socket with Nagle's algorithm off. On failure, returns an
/// invalid descriptor and sets `errno`.
Descriptor open_stream_socket(int family, Duration keepalive = {}) noexcept;

}  // namespace tickloop::detail
