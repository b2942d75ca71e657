// Bytes through one TLS connection on loopback, with both ends on one thread. Both subjects use the
// same certificate and OpenSSL's first choice of cipher.
#include "micro/harness.hpp"

#include <asio/ssl.hpp>

namespace bench {
namespace {

constexpr std::size_t batch_bytes = 8 << 20;
constexpr const char* certificate = CERTIFICATES "server.pem";
constexpr const char* issuer = CERTIFICATES "ca.pem";

tl::Promise<void> write_batch(tl::Stream stream, tl::Bytes message) {
  for (std::size_t sent = 0; sent < batch_bytes; sent += message.size())
    co_await stream.write(message);
}

tl::Promise<std::size_t> read_batch(tl::Stream stream, std::span<char> room) {
  std::size_t received = 0;
  while (received < batch_bytes) received += co_await stream.read_into(room);
  co_return received;
}

void tickloop_tls(State& state, std::size_t size) {
  Tickloop subject;
  tl::Loop& loop = subject.loop;
  tl::TcpNetwork network(subject.io);
  const tl::TlsContext context({.certificates = {{certificate}}, .ca_file = issuer});
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  const auto [near, far] = loop.run_until(
      tl::all(network.connect("127.0.0.1", listener.address().port), listener.accept()));
  const auto ends = loop.run_until(
      tl::all(tl::tls_connect(near, "localhost", context), tl::tls_accept(far, context)));
  const tl::Bytes message(std::string(size, 'x'));
  std::vector<char> room(65'536);
  measure(state, static_cast<std::int64_t>(batch_bytes / size), [&] {
    const auto done = loop.run_until(
        tl::all(read_batch(std::get<1>(ends), room), write_batch(std::get<0>(ends), message)));
    return static_cast<std::int64_t>(std::get<0>(done) / size);
  });
}

using AsioTls =
    asio::ssl::stream<asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>>;

struct AsioBatch {
  void write() {
    if (sent == batch_bytes) return;
    asio::async_write(near, asio::buffer(message), [this](std::error_code error, std::size_t size) {
      sent += size;
      if (!error) write();
    });
  }
  void read() {
    if (received == batch_bytes) return;
    far.async_read_some(asio::buffer(room), [this](std::error_code error, std::size_t size) {
      received += size;
      if (!error) read();
    });
  }

  AsioTls& near;
  AsioTls& far;
  std::string_view message;
  std::vector<char>& room;
  std::size_t sent = 0;
  std::size_t received = 0;
};

void asio_tls(State& state, std::size_t size) {
  Asio subject;
  asio::ssl::context context(asio::ssl::context::tls);
  context.use_certificate_chain_file(certificate);
  context.use_private_key_file(certificate, asio::ssl::context::pem);
  asio::ip::tcp::acceptor acceptor(subject.context, {asio::ip::address_v4::loopback(), 0});
  AsioTls near(subject.context, context);
  AsioTls far(subject.context, context);
  near.next_layer().connect(acceptor.local_endpoint());
  acceptor.accept(far.next_layer());
  for (AsioTls* end : {&near, &far}) {
    end->next_layer().set_option(asio::ip::tcp::no_delay(true));
    end->async_handshake(end == &near ? AsioTls::client : AsioTls::server,
                         [](std::error_code /*error*/) {});
  }
  subject.run();
  const std::string message(size, 'x');
  std::vector<char> room(65'536);
  measure(state, static_cast<std::int64_t>(batch_bytes / size), [&] {
    AsioBatch batch{near, far, message, room};
    batch.write();
    batch.read();
    subject.run();
    return static_cast<std::int64_t>(batch.received / size);
  });
}

[[maybe_unused]] const bool tls_added = [] {
  for (const auto& [name, bytes] : {std::pair("tls_1k", 1U << 10), std::pair("tls_16k", 16U << 10),
                                    std::pair("tls_256k", 256U << 10)}) {
    add(name + std::string("/tickloop"),
        [size = bytes](State& state) { tickloop_tls(state, size); });
    add(name + std::string("/asio"), [size = bytes](State& state) { asio_tls(state, size); });
  }
  return true;
}();

}  // namespace
}  // namespace bench
