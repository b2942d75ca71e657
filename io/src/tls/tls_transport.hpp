// A transport that adds TLS on top of another transport. Loop thread only.
#pragma once

#include <memory>
#include <string>

#include "network/open_transport.hpp"
#include "tls/settings.hpp"

namespace tickloop::detail {

class TlsTransport final : public Transport, ReadinessListener {
 public:
  /// `unread` holds bytes that were already received from `lower`.
  TlsTransport(std::shared_ptr<const TlsSettings> settings, Session session,
               std::unique_ptr<Transport> lower, std::string unread);
  ~TlsTransport() override;

  int continue_handshake() override;
  Transfer receive(std::span<char> room) override;
  Transfer send(std::span<const std::string_view> pieces) override;
  int flush() override;
  int end() override;
  void abort() noexcept override {
    output_.clear();
    output_sent_ = 0;
    lower_->abort();
  }
  bool may_have_input() const noexcept override;
  bool has_peer_ended() override;
  std::size_t undelivered() const noexcept override {
    return output_.size() - output_sent_ + lower_->undelivered();
  }
  Address peer() const override { return lower_->peer(); }
  Address local() const override { return lower_->local(); }

  TlsInfo info() const;

 private:
  Transport& lowest() noexcept override { return lower_.lowest(); }
  std::uint64_t bytes_below() const noexcept override {
    return bytes_moved_ + lower_.bytes_below();
  }
  void on_ready() override;
  void on_ready_later() override;
  void on_crash() noexcept override;

  static const BIO_METHOD* channel();
  /// OpenSSL's BIO callbacks. Each returns 0 if it cannot make progress.
  std::size_t read_records(std::span<char> room) noexcept;
  std::size_t write_records(std::string_view bytes) noexcept;

  /// Calls `read`, which makes OpenSSL read, and then sends any output that OpenSSL produced.
  template <class F>
  Transfer take_records(const F& read);
  void send_ticket();
  void encrypt(std::string_view bytes);
  /// Records why an OpenSSL call that returned `result` failed. Returns `EAGAIN`, another error, or
  /// 0 at the end of the stream.
  int note_failure(int result);
  int lower_error(int error) const;
  int repeat_failure() const;

  std::shared_ptr<const TlsSettings> settings_;
  Resumption::Link link_;
  Session session_;
  OpenTransport lower_;
  std::string unread_;
  std::string output_;
  std::size_t output_sent_ = 0;
  std::uint64_t bytes_moved_ = 0;
  /// How many more times the current call may read from `lower_`, so that a peer which floods us
  /// cannot stall the loop.
  int receives_left_ = 0;
  bool is_established_ = false;
  bool owes_ticket_ = false;
  bool lower_has_ended_ = false;
  bool peer_has_ended_ = false;
  bool has_ended_ = false;
  /// Reported only after the bytes that were decrypted before the error.
  int error_ = 0;
  std::exception_ptr failure_;
};

}  // namespace tickloop::detail
