// A stream's wrapper around its transport. Tracks which direction would block, and any fatal error.
// Loop thread only.
#pragma once

#include <array>
#include <cerrno>
#include <exception>
#include <memory>
#include <utility>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "network/kernel_pipe.hpp"
#include "tickloop/detail/base/assert.hpp"
#include "tickloop/detail/base/misuse.hpp"
#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/site.hpp"
#include "tickloop/transport.hpp"

namespace tickloop::detail {

/// The most pieces passed to a transport in one call, which is the limit of `sendmsg`.
inline constexpr std::size_t most_pieces = 1024;

/// How errors name the stream that has `peer` at its other end.
inline std::string stream_name(const Address& peer) {
  return peer.host.empty() ? "a stream" : to_string(peer);
}

/// A transport on a descriptor. Its peer runs in real time even if the loop's clock is simulated.
class SystemTransport : public Transport {
 public:
  /// Sets the source location that its I/O tasks are attributed to.
  virtual void set_site(Site site) noexcept = 0;
  /// True in a child of `fork`, which must leave the connection to its parent.
  bool inherited() const noexcept { return process_id() != process_; }
  virtual bool is_borrowed_socket() const noexcept { return false; }
  /// Marks the descriptor as ready. Used by a teardown, which does not poll.
  virtual void assume_ready() noexcept = 0;
  // Only sockets implement these three.
  virtual Descriptor release() noexcept { return {}; }
  virtual Transfer receive_into(KernelPipe& /*pipe*/, std::size_t /*most*/) noexcept { return {}; }
  virtual Transfer send_from(KernelPipe& /*pipe*/) noexcept { return {.error = EINVAL}; }

  /// True if the stream will end right after the next send, so data and FIN may share a packet.
  bool end_follows = false;

 private:
  SystemTransport* as_system() noexcept final { return this; }

  pid_t process_ = process_id();
};

class OpenTransport {
 public:
  explicit OpenTransport(std::unique_ptr<Transport> transport) noexcept
      : transport_(std::move(transport)),
        system_(transport_->lowest().as_system()),
        medium_(transport_->lowest().medium()) {}

  explicit operator bool() const noexcept { return transport_ != nullptr; }
  Transport* operator->() const noexcept { return transport_.get(); }
  /// Null unless the lowest transport is a `SystemTransport`.
  SystemTransport* system() const noexcept { return system_; }
  bool inherited() const noexcept { return system_ != nullptr && system_->inherited(); }
  /// The medium of the lowest transport.
  Medium medium() const noexcept { return medium_; }
  Transport& lowest() const noexcept { return transport_->lowest(); }
  bool is_layered() const noexcept { return &lowest() != transport_.get(); }
  /// Whether this is a socket, or like one. Closing anything else cannot lose bytes in flight.
  bool is_connection() const noexcept { return medium_ <= Medium::unix_socket; }
  bool is_borrowed_socket() const noexcept {
    return system_ != nullptr && system_->is_borrowed_socket();
  }
  /// Whether this is a real socket with no layer, such as TLS, on top.
  bool is_plain_socket() const noexcept {
    return system_ != nullptr && is_connection() && !is_layered();
  }
  /// Whether a closed stream times out if its peer stops reading.
  bool may_be_given_up() const noexcept {
    return medium_ <= Medium::child || (medium_ == Medium::borrowed && is_borrowed_socket());
  }
  std::uint64_t bytes_below() const noexcept { return transport_->bytes_below(); }
  std::optional<PeerCredentials> credentials() const { return lowest().credentials(); }
  void note_encrypted() const noexcept { transport_->note_encrypted(); }
  /// Releases the transport, which closes unless the caller keeps the result.
  std::unique_ptr<Transport> let_go() noexcept {
    system_ = nullptr;
    transport_->listener = nullptr;
    return std::move(transport_);
  }

  void on_notified() noexcept { input_blocked_ = output_blocked_ = false; }
  bool may_have_input() const noexcept {
    return broken != 0 || (!input_blocked_ && transport_->may_have_input());
  }
  bool in_call() const noexcept { return in_call_; }
  bool output_blocked() const noexcept { return output_blocked_; }

  /// Bytes that arrived before a reset are returned before the error. With an empty `room`, this
  /// only advances the handshake.
  Transfer receive(std::span<char> room) noexcept {
    if (thrown) return {.error = broken};
    input_blocked_ = true;  // The transport may notify within the call.
    const Transfer got = guarded([&] {
      if (const int error = shake_hands(); error != 0 || room.empty())
        return Transfer{.error = error};
      const Transfer given = transport_->receive(room);
      if (given.bytes > room.size()) misuse("a Transport gave more bytes than there was room for");
      return given;
    });
    if (got.error != EAGAIN) input_blocked_ = false;
    if (broken == 0 && got.error != EAGAIN && medium_ != Medium::standard) broken = got.error;
    if (got.bytes == 0 && got.error == 0 && !room.empty()) {
      has_met_end_ = true;
      if (is_plain_socket()) input_is_over_ = true;
    }
    return got.bytes == 0 && broken != 0 ? Transfer{.error = broken} : got;
  }

  /// Plain sockets only. If this returns 0, call `receive` to find out why.
  std::size_t receive_into(KernelPipe& pipe, std::size_t most) noexcept {
    const Transfer got = system_->receive_into(pipe, most);
    if (broken == 0) broken = got.error;
    return got.bytes;
  }

  /// Reads from the lowest transport, since TLS would not read past `close_notify`. Returns whether
  /// any bytes arrived. May leave some unread, so that other tasks can run.
  bool discard_input() noexcept {
    constexpr int most_reads = 16;
    std::array<char, 65'536> scratch;
    int reads = 0;
    for (; reads < most_reads && !input_is_over_; ++reads) {
      const Transfer got = guarded([&] { return lowest().receive(scratch); });
      input_is_over_ = got.bytes == 0 && got.error != EAGAIN;
      if (got.bytes == 0) break;
    }
    return reads != 0;
  }
  bool has_peer_ended() noexcept {
    const auto ask = [this] { return Transfer{transport_->has_peer_ended() ? 1U : 0U}; };
    return has_met_end_ || broken != 0 || guarded(ask).bytes != 0 || broken != 0;
  }
  bool input_is_over() const noexcept { return input_is_over_ || broken != 0; }

  Transfer send(std::span<const std::string_view> pieces) noexcept {
    return output([&] {
      if (const int error = shake_hands(); error != 0) return Transfer{.error = error};
      const Transfer sent = transport_->send(pieces);
      if (sent.bytes == 0 && sent.error == 0)
        misuse("a Transport's send took nothing, and gave no error");
      return sent;
    });
  }

  /// Plain sockets only. The result may have both bytes and an error.
  Transfer send_from(KernelPipe& pipe) noexcept {
    return output([&] { return system_->send_from(pipe); });
  }

  void expect_end(bool follows) const noexcept {
    if (system_ != nullptr) system_->end_follows = follows;
  }

  int flush() noexcept {
    return output([&] { return Transfer{.error = transport_->flush()}; }).error;
  }

  /// Ends the output. Does nothing once the transport has ended it.
  int end() noexcept {
    if (ended_) return 0;
    expect_end(true);
    const int error = output([&] { return Transfer{.error = transport_->end()}; }).error;
    ended_ = error != EAGAIN && medium_ != Medium::standard;
    return error;
  }

  /// A fatal error, such as a reset or a timeout, or 0. The kernel reports it only once, and would
  /// then show a clean end.
  int broken = 0;
  /// The exception behind `broken`, if there is more to report than the error number.
  std::exception_ptr thrown;

 private:
  int shake_hands() {
    const int error = is_established_ ? 0 : transport_->continue_handshake();
    is_established_ = error == 0;
    return error;
  }

  template <class F>
  Transfer guarded(const F& call) noexcept {
    TICKLOOP_ASSERT(transport_ != nullptr && !in_call_);
    const OnExit leave([this] { in_call_ = false; });
    in_call_ = true;
    try {
      return call();
    } catch (...) {
      thrown = std::current_exception();
      return {.error = broken = EIO};
    }
  }

  template <class F>
  Transfer output(const F& call) noexcept {
    if (broken != 0) return {.error = broken};
    output_blocked_ = true;
    const Transfer sent = guarded(call);
    if (sent.error == EAGAIN) return sent;
    output_blocked_ = false;
    // After EPIPE, what the peer sent before it closed can still be read to its end.
    if (sent.error != EPIPE && sent.error != ENOTCONN && medium_ != Medium::standard)
      broken = sent.error;
    return sent;
  }

  std::unique_ptr<Transport> transport_;
  SystemTransport* system_;
  Medium medium_;
  bool is_established_ = false;
  /// True once a read has returned end of stream. Under TLS, this precedes `input_is_over_`.
  bool has_met_end_ = false;
  bool input_is_over_ = false;
  bool input_blocked_ = false;
  bool output_blocked_ = false;
  bool in_call_ = false;
  bool ended_ = false;
};

}  // namespace tickloop::detail
