// The CPU to receive a 64-byte datagram. Another process sends a burst whenever it is asked for
// one.
#include <netinet/in.h>
#include <sys/eventfd.h>

#include "base/descriptor.hpp"
#include "micro/client.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t burst = 128;
constexpr std::size_t datagram_size = 64;

/// Says when a burst is over. Only whole datagrams count.
struct Burst {
  bool count(std::size_t size) {
    whole += size == datagram_size ? 1 : 0;
    return ++seen % burst == 0;
  }

  std::int64_t seen = 0;
  std::int64_t whole = 0;
};

template <bool InBatches>
struct TickloopReceiver : Tickloop {
  TickloopReceiver() { InBatches ? receive_batches() : receive_all(); }

  tl::Promise<void> receive_batches() {
    for (std::vector<tl::Datagram> batch;;) {
      batch = co_await socket.receive_batch(std::move(batch));
      for (const tl::Datagram& datagram : batch) {
        if (counts.count(datagram.bytes.size())) loop.stop();
      }
    }
  }

  tl::Promise<void> receive_all() {
    while (true) {
      const tl::Datagram datagram = co_await socket.receive();
      if (counts.count(datagram.bytes.size())) loop.stop();
    }
  }
  [[nodiscard]] std::uint16_t port() const { return socket.local().port; }

  tl::DatagramSocket socket = tl::TcpNetwork(io).bind_datagram("127.0.0.1", 0);
  Burst counts;
};

struct AsioReceiver : Asio {
  void run() {
    receive();
    Asio::run();
  }
  void receive() {
    socket.async_receive_from(asio::buffer(room), from,
                              [this](std::error_code /*error*/, std::size_t size) {
                                if (!counts.count(size)) receive();
                              });
  }
  [[nodiscard]] std::uint16_t port() const { return socket.local_endpoint().port(); }

  asio::basic_datagram_socket<asio::ip::udp, asio::io_context::executor_type> socket{
      context, {asio::ip::address_v4::loopback(), 0}};
  asio::ip::udp::endpoint from;
  std::array<char, 65'536> room{};
  Burst counts;
};

struct UvReceiver : peers::UvLoop {
  UvReceiver() {
    uv_ip4_addr("127.0.0.1", 0, &address);
    uv_udp_init_ex(get(), &handle, unsigned{AF_INET} | UV_UDP_RECVMMSG);
    handle.data = this;
    uv_udp_bind(&handle, reinterpret_cast<sockaddr*>(&address), 0);
    int size = sizeof address;
    uv_udp_getsockname(&handle, reinterpret_cast<sockaddr*>(&address), &size);
    const auto lend = [](uv_handle_t* of, std::size_t /*wanted*/, uv_buf_t* buffer) {
      auto& own = static_cast<UvReceiver*>(of->data)->room;
      *buffer = uv_buf_init(own.data(), static_cast<unsigned>(own.size()));
    };
    uv_udp_recv_start(&handle, lend,
                      [](uv_udp_t* of, ssize_t length, const uv_buf_t* /*room*/,
                         const sockaddr* from, unsigned /*flags*/) {
                        auto& self = *static_cast<UvReceiver*>(of->data);
                        if (from != nullptr && self.counts.count(static_cast<std::size_t>(length)))
                          self.stop();
                      });
  }
  ~UvReceiver() { close_handles(); }

  [[nodiscard]] std::uint16_t port() const { return ntohs(address.sin_port); }

  uv_udp_t handle{};
  sockaddr_in address{};
  /// For as many as libuv takes at once.
  std::vector<char> room = std::vector<char>(std::size_t{20} * 65'536);
  Burst counts;
};

/// A bare loop of `recvmmsg`, which blocks.
struct BareReceiver {
  static constexpr std::size_t batch = 32;

  void run() {
    for (bool over = false; !over;) {
      for (std::size_t index = 0; index < batch; ++index) {
        parts[index] = {rooms[index].data(), rooms[index].size()};
        headers[index].msg_hdr = {&senders[index], sizeof senders[index], &parts[index], 1};
      }
      const int count =
          recvmmsg(socket.native_handle(), headers.data(), batch, MSG_WAITFORONE, nullptr);
      for (const mmsghdr& header :
           std::span(headers).first(static_cast<std::size_t>(std::max(count, 0))))
        over = counts.count(header.msg_len);
    }
  }
  [[nodiscard]] std::uint16_t port() const { return socket.local_endpoint().port(); }

  asio::io_context context;
  asio::ip::udp::socket socket{context, {asio::ip::address_v4::loopback(), 0}};
  std::array<std::array<char, 1500>, batch> rooms{};
  std::array<iovec, batch> parts{};
  std::array<sockaddr_in, batch> senders{};
  std::array<mmsghdr, batch> headers{};
  Burst counts;
};

template <class Subject>
void receive_bursts(State& state) {
  Subject subject;
  const tl::detail::Descriptor asked(eventfd(0, 0));
  const tl::detail::Descriptor sent(eventfd(0, 0));
  const sockaddr_in to{AF_INET, htons(subject.port()), {htonl(INADDR_LOOPBACK)}};
  const ClientProcess client([&] {
    const tl::detail::Descriptor sender(socket(AF_INET, SOCK_DGRAM, 0));
    const std::array<char, datagram_size> bytes{};
    for (eventfd_t count = 0; eventfd_read(asked.get(), &count) == 0;
         eventfd_write(sent.get(), 1)) {
      for (std::int64_t left = burst; left > 0; --left)
        sendto(sender.get(), bytes.data(), bytes.size(), 0, reinterpret_cast<const sockaddr*>(&to),
               sizeof to);
    }
  });
  std::int64_t cpu_ns = 0;
  measure(state, burst, [&] {
    eventfd_t count = 0;
    eventfd_write(asked.get(), 1);
    eventfd_read(sent.get(), &count);
    const std::int64_t before = subject.counts.whole;
    cpu_ns -= thread_cpu_ns();
    subject.run();
    cpu_ns += thread_cpu_ns();
    return subject.counts.whole - before;
  });
  state.counters["cpu_ns"] =
      static_cast<double>(cpu_ns) / static_cast<double>(subject.counts.whole);
}

const bool datagrams_added =
    add("datagrams/tickloop", receive_bursts<TickloopReceiver<false>>) &&
    add("datagrams/tickloop_batch", receive_bursts<TickloopReceiver<true>>) &&
    add("datagrams/libuv", receive_bursts<UvReceiver>) &&
    add("datagrams/asio", receive_bursts<AsioReceiver>) &&
    add("datagrams/floor", receive_bursts<BareReceiver>);

}  // namespace

}  // namespace bench
