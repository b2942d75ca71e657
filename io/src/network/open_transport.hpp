// A stream's hold on its transport: remembers what would block, and what has broken. Loop thread
// only.
#pragma once

#include <cerrno>
#include <exception>
#include <memory>
#include <utility>

#include "base/descriptor.hpp"
#include "tickloop/detail/base/assert.hpp"
#include "tickloop/detail/base/misuse.hpp"
#include "tickloop/detail/base/on_exit.hpp"
#include "tickloop/site.hpp"
#include "tickloop/transport.hpp"

namespace tickloop::detail {

/// A transport is given no more pieces at once. It is the most that `sendmsg` takes.
inline constexpr std::size_t most_pieces = 1024;

/// A transport on a descriptor, whose peer lives by the steady clock whichever clock the loop has.
class SystemTransport : public Transport {
 public:
  /// Where its I/O tasks are said to come from.
  virtual void set_site(Site site) noexcept = 0;
  /// Makes `may_have_input` say yes until a `receive` has found none.
  virtual void assume_ready() noexcept = 0;
  /// Blocks until a socket may have input, or a pipe room, for `limit` at most.
  virtual void block_for_progress(Duration limit) noexcept = 0;
  /// In a child of `fork`, which must leave the connection to its parent.
  virtual bool inherited() const noexcept = 0;
  virtual bool is_socket() const noexcept { return false; }
  /// For a socket.
  virtual Descriptor release() noexcept { return {}; }

 private:
  SystemTransport* as_system() noexcept final { return this; }
};

class OpenTransport {
 public:
  explicit OpenTransport(std::unique_ptr<Transport> transport) noexcept
      : transport_(std::move(transport)), system_(transport_->as_system()) {}

  explicit operator bool() const noexcept { return transport_ != nullptr; }
  Transport* operator->() const noexcept { return transport_.get(); }
  /// Null for any other.
  SystemTransport* system() const noexcept { return system_; }
  bool inherited() const noexcept { return system_ != nullptr && system_->inherited(); }
  /// Closing a pipe harms no byte that is on its way, and its input may be another program's.
  bool is_pipe() const noexcept { return system_ != nullptr && !system_->is_socket(); }
  /// Whether nothing stands between the stream and its socket.
  bool is_plain_socket() const noexcept {
    return system_ == transport_.get() && system_->is_socket();
  }
  std::uint64_t bytes_below() const noexcept { return transport_->bytes_below(); }
  void note_encrypted() const noexcept { transport_->note_encrypted(); }
  /// Closes it, unless the caller keeps the result.
  std::unique_ptr<Transport> let_go() noexcept {
    system_ = nullptr;
    transport_->owner = nullptr;
    return std::move(transport_);
  }

  void on_notified() noexcept { input_blocked_ = output_blocked_ = false; }
  bool may_have_input() const noexcept {
    return broken != 0 || (!input_blocked_ && transport_->may_have_input());
  }
  bool in_call() const noexcept { return in_call_; }
  bool output_blocked() const noexcept { return output_blocked_; }

  /// Bytes that arrived before a reset still come first.
  Transfer receive(std::span<char> room) noexcept {
    if (thrown) return {.error = broken};
    input_blocked_ = true;  // The transport may notify within the call.
    const Transfer got = guarded([&] {
      const Transfer given = transport_->receive(room);
      if (given.bytes > room.size()) misuse("a Transport gave more bytes than there was room for");
      return given;
    });
    if (got.error != EAGAIN) input_blocked_ = false;
    if (broken == 0 && got.error != EAGAIN) broken = got.error;
    return got.bytes == 0 && broken != 0 ? Transfer{.error = broken} : got;
  }

  Transfer send(std::span<const std::string_view> pieces) noexcept {
    return output([&] {
      const Transfer sent = transport_->send(pieces);
      if (sent.bytes == 0 && sent.error == 0)
        misuse("a Transport's send took nothing, and gave no error");
      return sent;
    });
  }

  int flush() noexcept {
    return output([&] { return Transfer{.error = transport_->flush()}; }).error;
  }

  /// Tells the transport once.
  int end() noexcept {
    if (ended_) return 0;
    const int error = output([&] { return Transfer{.error = transport_->end()}; }).error;
    ended_ = error != EAGAIN;
    return error;
  }

  /// A reset or a timeout. The system tells of one only once, and would then show a clean end.
  int broken = 0;
  /// What broke it, if that says more than the number.
  std::exception_ptr thrown;

 private:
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
    if (sent.error != EPIPE && sent.error != ENOTCONN) broken = sent.error;
    return sent;
  }

  std::unique_ptr<Transport> transport_;
  SystemTransport* system_;
  bool input_blocked_ = false;
  bool output_blocked_ = false;
  bool in_call_ = false;
  bool ended_ = false;
};

}  // namespace tickloop::detail
