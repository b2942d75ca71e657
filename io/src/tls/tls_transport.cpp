#include "tls/tls_transport.hpp"

#include <openssl/err.h>

#include "port/port.hpp"

namespace tickloop::detail {
namespace {

constexpr std::size_t record_bytes = 16'384;
/// The most that one call encrypts, and so the most that one system call sends.
constexpr std::size_t batch_bytes = 8 * record_bytes;
/// Limits buffered output, since a peer can ask for answers that it never reads.
constexpr std::size_t most_output = 8 * batch_bytes;
constexpr int most_receives = 8;

/// Checking the error queue is much cheaper than clearing it.
void forget_old_errors() noexcept {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

TlsError error_of_verdict(long verdict) noexcept {
  switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return TlsError::expired;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return TlsError::wrong_name;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
      return TlsError::unknown_issuer;
    default:
      return TlsError::bad_certificate;
  }
}

}  // namespace

const BIO_METHOD* TlsTransport::channel() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tickloop");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* room, std::size_t size, std::size_t* count) {
      auto& self = *static_cast<TlsTransport*>(BIO_get_data(bio));
      *count = self.read_records({room, size});
      BIO_clear_retry_flags(bio);
      if (*count == 0 && !self.lower_has_ended_) BIO_set_retry_read(bio);
      return *count != 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(
        made, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* count) {
          *count = static_cast<TlsTransport*>(BIO_get_data(bio))->write_records({bytes, size});
          return *count != 0 ? 1 : 0;
        });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

TlsTransport::TlsTransport(std::shared_ptr<const TlsSettings> settings, Session session,
                           std::unique_ptr<Transport> lower, std::string unread)
    : settings_(std::move(settings)),
      session_(std::move(session)),
      lower_(std::move(lower)),
      unread_(std::move(unread)) {
  BIO* bio = BIO_new(channel());
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  SSL_set_bio(session_.get(), bio, bio);
  if (settings_->options.resume_sessions) {
    link_.simulation = clock_is_simulated() ? replay().serial : 0;
    settings_->resumption.attach(session_.get(), link_, peer().port);
    owes_ticket_ = SSL_is_server(session_.get()) == 1;
  }
  lower_->listener = this;
  lower_.note_encrypted();
}

// A temporary stream sends any pending alert and lingers, since a plain close could overtake the
// alert with a reset.
TlsTransport::~TlsTransport() {
  // Otherwise OpenSSL forgets the session of a connection that was cut.
  SSL_set_shutdown(session_.get(), SSL_SENT_SHUTDOWN);
  std::unique_ptr<Transport> lower = lower_.let_go();
  if (!failure_ || output_.empty() || current_context == nullptr) return;
  try {
    Stream(std::move(lower), Site()).send(output_.substr(output_sent_), Site());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the peer sees only the end
  }
}

std::size_t TlsTransport::read_records(std::span<char> room) noexcept {
  if (!unread_.empty()) {
    const std::size_t count = unread_.copy(room.data(), room.size());
    unread_.erase(0, count);
    return count;
  }
  if (!lower_.may_have_input() || receives_left_-- <= 0) return 0;
  const Transfer got = lower_.receive(room);
  // Grow the read buffer only now: a large one is slow to allocate, and helps only bulk data.
  if (got.bytes == room.size()) SSL_set_default_read_buffer_len(session_.get(), 66'560);
  bytes_moved_ += got.bytes;
  lower_has_ended_ = got.bytes == 0 && got.error != EAGAIN;
  return got.bytes;
}

std::size_t TlsTransport::write_records(std::string_view bytes) noexcept try {
  if (output_.size() > most_output) return 0;
  output_ += bytes;
  return bytes.size();
} catch (const std::bad_alloc&) {
  return 0;
}

int TlsTransport::lower_error(int error) const {
  if (lower_.thrown && error == lower_.broken) std::rethrow_exception(lower_.thrown);
  return error;
}

int TlsTransport::repeat_failure() const {
  if (failure_) std::rethrow_exception(failure_);
  return error_ != 0 ? lower_error(error_) : 0;
}

int TlsTransport::note_failure(int result) {
  const int kind = SSL_get_error(session_.get(), result);
  if (kind == SSL_ERROR_WANT_READ) return EAGAIN;
  if (kind == SSL_ERROR_ZERO_RETURN && is_established_) {
    peer_has_ended_ = true;
    return 0;
  }
  const std::string reason = take_openssl_error();
  const std::string what =
      (is_established_ ? "TLS with " : "TLS handshake with ") + stream_name(peer());
  const long verdict = SSL_get_verify_result(session_.get());
  const auto fail = [&](TlsError code, const std::string& text) {
    failure_ = std::make_exception_ptr(std::system_error(code, text));
  };
  if (lower_has_ended_ && lower_.broken != 0) {
    error_ = lower_.broken;
  } else if (lower_has_ended_) {
    fail(TlsError::truncated, what);
  } else if (verdict != X509_V_OK && SSL_get_verify_mode(session_.get()) != SSL_VERIFY_NONE) {
    fail(error_of_verdict(verdict), what + " (" + X509_verify_cert_error_string(verdict) + ")");
  } else {
    fail(TlsError::protocol, what + " (" + reason + ")");
    if (!is_established_) settings_->resumption.on_handshake_refused(link_);
  }
  return EPROTO;
}

template <class F>
Transfer TlsTransport::take_records(const F& read) {
  if (const int error = repeat_failure(); error != 0 || peer_has_ended_) return {.error = error};
  forget_old_errors();
  receives_left_ = most_receives;
  const Transfer got = read();
  // Send any handshake messages. If that fails, a later read or write reports the error.
  if (!output_.empty() && !lower_.thrown && !failure_) flush();
  if (got.bytes != 0) return {got.bytes};
  if (got.error != EAGAIN) return {.error = repeat_failure()};
  if (lower_.may_have_input()) notify();
  return got;
}

int TlsTransport::continue_handshake() {
  if (has_ended_ && !is_established_) return ECANCELED;
  return take_records([this] {
           const int result = SSL_do_handshake(session_.get());
           is_established_ = result == 1;
           return Transfer{.error = is_established_ ? 0 : note_failure(result)};
         })
      .error;
}

Transfer TlsTransport::receive(std::span<char> room) {
  return take_records([&] {
    Transfer got;
    std::size_t count = 0;
    while (got.bytes < room.size() &&
           SSL_read_ex(session_.get(), &room[got.bytes], room.size() - got.bytes, &count) == 1)
      got.bytes += count;
    if (got.bytes < room.size()) got.error = note_failure(0);
    return got;
  });
}

bool TlsTransport::may_have_input() const noexcept {
  return !is_established_ || peer_has_ended_ || lower_has_ended_ || failure_ || !unread_.empty() ||
         SSL_has_pending(session_.get()) == 1 || lower_.may_have_input();
}

// A peer may send `close_notify` and then wait for ours, without ending the connection below.
bool TlsTransport::has_peer_ended() {
  if (!failure_ && error_ == 0 && is_established_ && may_have_input()) {
    try {
      take_records([this] {
        char byte = 0;
        std::size_t count = 0;
        return SSL_peek_ex(session_.get(), &byte, 1, &count) == 1
                   ? Transfer{count}
                   : Transfer{.error = note_failure(0)};
      });
    } catch (...) {
      return true;  // The next read repeats the failure.
    }
  }
  return peer_has_ended_ || failure_ || error_ != 0 || lower_.has_peer_ended();
}

// Under TLS 1.3 a ticket is a record after the handshake. A client that only writes would leave it
// unread, so that its `close` would reset the connection and lose its last bytes. The ticket
// therefore goes with the first record that the server sends anyway.
void TlsTransport::send_ticket() {
  if (std::exchange(owes_ticket_, false) && SSL_version(session_.get()) == TLS1_3_VERSION &&
      SSL_new_session_ticket(session_.get()) == 1)
    SSL_do_handshake(session_.get());
}

void TlsTransport::encrypt(std::string_view bytes) {
  std::size_t count = 0;
  if (bytes.empty() || SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &count) == 1)
    return;
  throw std::system_error(TlsError::protocol,
                          "TLS with " + to_string(peer()) + " (" + take_openssl_error() + ")");
}

Transfer TlsTransport::send(std::span<const std::string_view> pieces) {
  if (const int error = repeat_failure(); error != 0) return {.error = error};
  if (const int error = flush(); error != 0) return {.error = error};
  forget_old_errors();
  send_ticket();
  if (pieces.front().size() >= record_bytes)
    output_.reserve(std::min(pieces.front().size(), batch_bytes) + 1024);
  // Small pieces share a record.
  std::string joined;
  std::size_t taken = 0;
  for (std::string_view piece : pieces) {
    piece = piece.substr(0, batch_bytes - taken);
    taken += piece.size();
    if (pieces.size() > 1 && piece.size() < record_bytes) {
      joined += piece;
    } else {
      encrypt(std::exchange(joined, {}));
      encrypt(piece);
    }
    if (taken == batch_bytes) break;
  }
  encrypt(joined);
  return {taken, flush()};
}

int TlsTransport::flush() {
  while (output_sent_ < output_.size()) {
    if (lower_.output_blocked()) return EAGAIN;
    const std::string_view rest = std::string_view(output_).substr(output_sent_);
    const Transfer sent = lower_.send({&rest, 1});
    if (sent.error != 0 && sent.error != EAGAIN) return lower_error(sent.error);
    output_sent_ += sent.bytes;
    bytes_moved_ += sent.bytes;
  }
  std::string().swap(output_);
  output_sent_ = 0;
  return lower_error(lower_.flush());
}

int TlsTransport::end() {
  if (const int error = repeat_failure(); error != 0) return error;
  if (!std::exchange(has_ended_, true) && is_established_) {
    send_ticket();
    SSL_shutdown(session_.get());
    forget_old_errors();
  }
  const int error = flush();
  return error != 0 ? error : lower_error(lower_.end());
}

// Flushes here, since no pending write would retry handshake output that could not be sent.
void TlsTransport::on_ready() {
  lower_.on_notified();
  try {
    if (!output_.empty() && !failure_) flush();
  } catch (...) {  // NOLINT(bugprone-empty-catch): `lower_` keeps it for the stream's next call
  }
  notify_now();
}

void TlsTransport::on_ready_later() {
  lower_.on_notified();
  notify();
}

void TlsTransport::on_crash() noexcept {
  if (listener != nullptr) listener->on_crash();
}

TlsInfo TlsTransport::info() const {
  const SSL* ssl = session_.get();
  const unsigned char* protocol = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl, &protocol, &size);
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  TlsInfo info{SSL_get_version(ssl), {protocol, protocol + size}, name != nullptr ? name : ""};
  info.resumed = SSL_session_reused(ssl) == 1;
  if (const X509* certificate = SSL_get0_peer_certificate(ssl)) {
    const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new(BIO_s_mem()), BIO_free);
    if (!text ||
        X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) < 0)
      throw std::bad_alloc();
    info.peer_subject.resize(BIO_ctrl_pending(text.get()));
    BIO_read(text.get(), info.peer_subject.data(), static_cast<int>(info.peer_subject.size()));
  }
  return info;
}

}  // namespace tickloop::detail
