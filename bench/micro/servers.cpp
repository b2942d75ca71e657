// A server's CPU for each reply to a client in another process.
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <deque>

#include "base/descriptor.hpp"
#include "micro/client.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

using tl::detail::Descriptor;

constexpr std::string_view request = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";

struct Load {
  std::size_t connections;
  std::size_t pipelined;
  std::size_t reply_size;
  std::int64_t replies_in_a_batch;
};

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

/// Each connection sends its next requests when it has all the replies to the last.
void keep_asking(const Load& load, const std::vector<Descriptor>& sockets) {
  const std::string requests = repeated(request, load.pipelined);
  const Descriptor poller(epoll_create1(0));
  std::vector<std::size_t> received(sockets.size());
  for (std::size_t index = 0; index < sockets.size(); ++index) {
    epoll_event event{EPOLLIN, {.u64 = index}};
    epoll_ctl(poller.get(), EPOLL_CTL_ADD, sockets[index].get(), &event);
    send(sockets[index].get(), requests.data(), requests.size(), 0);
  }
  std::vector<char> room(1 << 20);
  std::array<epoll_event, 256> events{};
  for (int count = 0; (count = epoll_wait(poller.get(), events.data(), events.size(), -1)) > 0;) {
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
      const int socket = sockets[event.data.u64].get();
      std::size_t& total = received[event.data.u64];
      total += static_cast<std::size_t>(recv(socket, room.data(), room.size(), 0));
      if (total % (load.pipelined * load.reply_size) == 0)
        send(socket, requests.data(), requests.size(), 0);
    }
  }
}

/// What every subject has: the reply, and the count of those that it has given.
struct Replies {
  /// Loopback does not split so small a request.
  std::size_t count_requests(std::size_t bytes) {
    given += static_cast<std::int64_t>(bytes / request.size());
    return bytes / request.size();
  }
  [[nodiscard]] bool enough() const { return given >= wanted; }

  tl::Bytes reply;
  std::int64_t given = 0;
  std::int64_t wanted = 0;
};

struct TickloopReplier : Tickloop {
  void serve(int socket, Replies& replies) { converse(tl::TcpNetwork(io).adopt(socket), replies); }

  tl::Promise<void> converse(tl::Stream stream, Replies& replies) {
    while (true) {
      const std::string bytes = co_await stream.read();
      bool has_room = true;
      for (std::size_t left = replies.count_requests(bytes.size()); left > 0; --left)
        has_room = stream.send(replies.reply);
      if (replies.enough()) loop.stop();
      if (!has_room) co_await stream.drain();
    }
  }
};

struct UvReplier : peers::UvLoop {
  UvReplier() { get()->data = this; }
  ~UvReplier() { close_handles(); }

  void serve(int socket, Replies& all) {
    replies = &all;
    uv_tcp_t& handle = handles.emplace_back();
    uv_tcp_init(get(), &handle);
    uv_tcp_open(&handle, socket);
    const auto lend = [](uv_handle_t* of, std::size_t /*wanted*/, uv_buf_t* buffer) {
      auto& own = static_cast<UvReplier*>(of->loop->data)->room;
      *buffer = uv_buf_init(own.data(), static_cast<unsigned>(own.size()));
    };
    uv_read_start(reinterpret_cast<uv_stream_t*>(&handle), lend,
                  [](uv_stream_t* stream, ssize_t size, const uv_buf_t* /*room*/) {
                    if (size > 0)
                      static_cast<UvReplier*>(stream->loop->data)
                          ->answer(stream, static_cast<std::size_t>(size));
                  });
  }

  void answer(uv_stream_t* stream, std::size_t size) {
    for (std::size_t left = replies->count_requests(size); left > 0; --left) {
      uv_buf_t rest = uv_buf_init(const_cast<char*>(replies->reply.data()),
                                  static_cast<unsigned>(replies->reply.size()));
      const auto sent = static_cast<std::size_t>(std::max(uv_try_write(stream, &rest, 1), 0));
      rest = {rest.base + sent, rest.len - sent};
      if (rest.len != 0)
        uv_write(new uv_write_t, stream, &rest, 1,
                 [](uv_write_t* done, int /*status*/) { delete done; });
    }
    if (replies->enough()) stop();
  }

  Replies* replies = nullptr;
  std::deque<uv_tcp_t> handles;
  std::array<char, 65'536> room{};
};

struct AsioReplier : Asio {
  struct Connection {
    asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type> socket;
    std::array<char, 4096> room{};
  };

  void serve(int socket, Replies& all) {
    replies = &all;
    go_on(connections.emplace_back(Connection{{context, asio::ip::tcp::v4(), socket}}), 0);
  }

  void go_on(Connection& connection, std::size_t owed) {
    if (owed != 0) {
      asio::async_write(connection.socket, asio::buffer(replies->reply.view()),
                        [=, this, &connection](std::error_code error, std::size_t /*size*/) {
                          if (!error) go_on(connection, owed - 1);
                        });
      return;
    }
    connection.socket.async_read_some(
        asio::buffer(connection.room),
        [this, &connection](std::error_code /*error*/, std::size_t size) {
          go_on(connection, replies->count_requests(size));
          if (replies->enough()) context.stop();
        });
  }

  Replies* replies = nullptr;
  std::deque<Connection> connections;
};

/// Bare epoll. It joins the replies to one read by hand, and blocks to send them.
struct EpollReplier {
  void serve(int socket, Replies& all) {
    replies = &all;
    if (joined.empty()) joined = repeated(all.reply.view(), 16);
    epoll_event event{EPOLLIN, {.fd = sockets.emplace_back(socket).get()}};
    epoll_ctl(poller.get(), EPOLL_CTL_ADD, socket, &event);
  }

  void run() {
    std::array<epoll_event, 256> events{};
    while (!replies->enough()) {
      const int count = epoll_wait(poller.get(), events.data(), events.size(), -1);
      for (const epoll_event& event :
           std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
        const auto size =
            static_cast<std::size_t>(recv(event.data.fd, room.data(), room.size(), 0));
        send(event.data.fd, joined.data(), replies->count_requests(size) * replies->reply.size(),
             0);
      }
    }
  }

  Replies* replies = nullptr;
  std::string joined;
  Descriptor poller{epoll_create1(0)};
  std::vector<Descriptor> sockets;
  std::array<char, 65'536> room{};
};

template <class Subject>
void serve(State& state, const Load& load) {
  std::vector<Descriptor> clients;
  std::vector<Descriptor> accepted;
  while (clients.size() < load.connections)
    std::tie(clients.emplace_back(), accepted.emplace_back()) = connected_sockets();
  Replies replies{tl::Bytes(std::string(load.reply_size, 'x'))};
  const ClientProcess client([&] { keep_asking(load, clients); });
  Subject subject;
  for (Descriptor& socket : accepted) subject.serve(socket.release(), replies);
  measure_cpu(state, load.replies_in_a_batch, [&] {
    const std::int64_t before = replies.given;
    replies.wanted = before + load.replies_in_a_batch;
    subject.run();
    return replies.given - before;
  });
}

bool add_servers(const std::string& name, Load load) {
  return add(name + "/tickloop", [=](State& state) { serve<TickloopReplier>(state, load); }) &&
         add(name + "/libuv", [=](State& state) { serve<UvReplier>(state, load); }) &&
         add(name + "/asio", [=](State& state) { serve<AsioReplier>(state, load); }) &&
         add(name + "/floor", [=](State& state) { serve<EpollReplier>(state, load); });
}

const bool servers_added = add_servers("server_small", {256, 1, 60, 10'000}) &&
                           add_servers("server_pipelined", {64, 16, 60, 50'000}) &&
                           add_servers("server_256k", {16, 1, 262'144, 1000});

}  // namespace

}  // namespace bench
