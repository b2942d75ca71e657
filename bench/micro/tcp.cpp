// Round trips over loopback, on 100 lasting connections or on a new one each. One loop runs both
// ends.
#include <deque>
#include <vector>

#include "base/descriptor.hpp"
#include "micro/harness.hpp"
#include "tickloop/asio.hpp"

namespace bench {
namespace {

constexpr std::size_t connection_count = 100;
constexpr std::size_t message_size = 64;
constexpr std::int64_t echoes_per_batch = 5000;

/// Starts round trips until the batch has enough, and says when the last has come back.
struct Echoes {
  bool start_one() { return started++ < echoes_per_batch; }
  /// Loopback does not split so small a message, so anything else is an error.
  bool finish_one(std::size_t size) {
    whole += size == message_size ? 1 : 0;
    return ++finished == echoes_per_batch;
  }

  std::int64_t started = 0;
  std::int64_t finished = 0;
  std::int64_t whole = 0;
};

tl::Promise<void> echo(tl::Stream stream) {
  while (true) {
    std::string bytes = co_await stream.read();
    co_await stream.write(std::move(bytes));
  }
}

tl::Promise<void> call(tl::Loop& loop, tl::Stream stream, Echoes& echoes) {
  for (std::string message(message_size, 'x'); echoes.start_one();) {
    co_await stream.write(std::move(message));
    message = co_await stream.read();
    if (echoes.finish_one(message.size())) loop.stop();
  }
}

void echo_tickloop(State& state) {
  Tickloop subject;
  tl::TcpNetwork network(subject.io);
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  std::vector<tl::Stream> clients;
  while (clients.size() < connection_count) {
    clients.push_back(
        subject.loop.run_until(network.connect("127.0.0.1", listener.address().port)));
    echo(subject.loop.run_until(listener.accept()));
  }
  Echoes echoes;
  measure(state, echoes_per_batch, [&] {
    echoes = {};
    for (const tl::Stream& client : clients) call(subject.loop, client, echoes);
    subject.run();
    return echoes.whole;
  });
}

/// One end of a connection, set up by Asio for both peers.
struct End {
  End(asio::io_context& context, bool client) : socket(context), is_client(client) {}
  asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type> socket;
  bool is_client;
  std::array<char, 2 * message_size> buffer{};
  uv_tcp_t handle{};
};

std::deque<End> connect_all(asio::io_context& context) {
  asio::ip::tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  std::deque<End> ends;
  while (ends.size() < 2 * connection_count) {
    for (const bool is_client : {true, false}) {
      End& end = ends.emplace_back(context, is_client);
      is_client ? end.socket.connect(acceptor.local_endpoint()) : acceptor.accept(end.socket);
      end.socket.set_option(asio::ip::tcp::no_delay(true));
    }
  }
  return ends;
}

struct AsioEcho : Asio {
  void send(End& end) {
    asio::async_write(end.socket, asio::buffer(end.buffer, message_size),
                      [this, &end](std::error_code error, std::size_t /*size*/) {
                        if (!error) receive(end);
                      });
  }

  void receive(End& end) {
    end.socket.async_read_some(asio::buffer(end.buffer),
                               [this, &end](std::error_code /*error*/, std::size_t size) {
                                 if (end.is_client && echoes.finish_one(size)) context.stop();
                                 if (!end.is_client || echoes.start_one()) send(end);
                               });
  }

  std::deque<End> ends = connect_all(context);
  Echoes echoes;
};

/// Writes with `uv_try_write`, which needs no request or callback.
struct UvEcho : peers::UvLoop {
  UvEcho() { get()->data = this; }
  ~UvEcho() { close_handles(); }

  static uv_stream_t* stream_of(End& end) { return reinterpret_cast<uv_stream_t*>(&end.handle); }

  static void send(End& end) {
    const uv_buf_t bytes = uv_buf_init(end.buffer.data(), message_size);
    uv_try_write(stream_of(end), &bytes, 1);
  }

  void receive(End& end) {
    uv_tcp_init(get(), &end.handle);
    uv_tcp_open(&end.handle, end.socket.release());
    end.handle.data = &end;
    const auto lend = [](uv_handle_t* handle, std::size_t /*wanted*/, uv_buf_t* room) {
      *room = uv_buf_init(static_cast<End*>(handle->data)->buffer.data(), 2 * message_size);
    };
    uv_read_start(stream_of(end), lend,
                  [](uv_stream_t* stream, ssize_t size, const uv_buf_t* /*room*/) {
                    auto& self = *static_cast<UvEcho*>(stream->loop->data);
                    End& at = *static_cast<End*>(stream->data);
                    if (size <= 0) return;
                    if (at.is_client && self.echoes.finish_one(static_cast<std::size_t>(size)))
                      self.stop();
                    if (!at.is_client || self.echoes.start_one()) send(at);
                  });
  }

  asio::io_context context;
  std::deque<End> ends = connect_all(context);
  Echoes echoes;
};

template <class Subject>
void echo_peer(State& state) {
  Subject subject;
  for (End& end : subject.ends) {
    if (!end.is_client || std::is_same_v<Subject, UvEcho>) subject.receive(end);
  }
  measure(state, echoes_per_batch, [&] {
    subject.echoes = {};
    for (End& end : subject.ends) {
      if (end.is_client && subject.echoes.start_one()) subject.send(end);
    }
    subject.run();
    return subject.echoes.whole;
  });
}

// The same round trips by Asio's own calls in coroutines, and as a C library makes them.

template <class Coroutine, class Socket, class Token>
Coroutine talk_by_asio(Socket& socket, Token token, Echoes* client, std::function<void()> stop) {
  std::array<char, 2 * message_size> room{};
  while (client == nullptr || client->start_one()) {
    if (client == nullptr) co_await socket.async_read_some(asio::buffer(room), token);
    co_await asio::async_write(socket, asio::buffer(room, message_size), token);
    if (client == nullptr) continue;
    const std::size_t size = co_await socket.async_read_some(asio::buffer(room), token);
    if (client->finish_one(size)) stop();
  }
}

template <class Coroutine, class Wait>
Coroutine talk_by_descriptor(int socket, Wait readable, Echoes* client,
                             std::function<void()> stop) {
  std::array<char, 2 * message_size> room{};
  while (client == nullptr || client->start_one()) {
    if (client != nullptr) send(socket, room.data(), message_size, 0);
    co_await readable();
    const ssize_t size = recv(socket, room.data(), room.size(), 0);
    if (client == nullptr) send(socket, room.data(), message_size, 0);
    if (client != nullptr && client->finish_one(static_cast<std::size_t>(size))) stop();
  }
}

/// `start` begins the coroutine of an end, which is a client's if it is given `Echoes`.
template <class Subject, class Start>
void echo_by_coroutines(State& state, Subject& subject, std::deque<End>& ends, const Start& start) {
  for (std::size_t index = 1; index < ends.size(); index += 2) start(index, nullptr);
  Echoes echoes;
  measure(state, echoes_per_batch, [&] {
    echoes = {};
    for (std::size_t index = 0; index < ends.size(); index += 2) start(index, &echoes);
    subject.run();
    return echoes.whole;
  });
}

void interop_tickloop(State& state, bool by_descriptor) {
  asio::io_context context;
  std::deque<End> ends = connect_all(context);
  Tickloop subject;
  std::deque<tl::AsioStream> streams;
  std::deque<tl::detail::Descriptor> sockets;
  for (End& end : ends) {
    const int socket = end.socket.release();
    by_descriptor ? void(sockets.emplace_back(socket))
                  : void(streams.emplace_back(tl::TcpNetwork(subject.io).adopt(socket)));
  }
  const auto stop = [&] { subject.loop.stop(); };
  tl::Scope scope;
  echo_by_coroutines(state, subject, ends, [&](std::size_t index, Echoes* client) {
    scope.spawn([&] {
      if (!by_descriptor)
        return talk_by_asio<tl::Promise<void>>(streams[index], tl::use_promise, client, stop);
      const int socket = sockets[index].get();
      return talk_by_descriptor<tl::Promise<void>>(
          socket, [socket] { return tl::readable(socket); }, client, stop);
    });
  });
}

void interop_asio(State& state, bool by_descriptor) {
  Asio subject;
  std::deque<End> ends = connect_all(subject.context);
  const auto stop = [&] { subject.context.stop(); };
  echo_by_coroutines(state, subject, ends, [&](std::size_t index, Echoes* client) {
    using Coroutine = asio::awaitable<void>;
    auto& socket = ends[index].socket;
    const auto readable = [&socket] {
      return socket.async_wait(asio::socket_base::wait_read, asio::use_awaitable);
    };
    asio::co_spawn(
        subject.context,
        by_descriptor
            ? talk_by_descriptor<Coroutine>(socket.native_handle(), readable, client, stop)
            : talk_by_asio<Coroutine>(socket, asio::use_awaitable, client, stop),
        asio::detached);
  });
}

constexpr std::int64_t connections_per_batch = 500;

tl::Promise<std::int64_t> ping_anew(tl::Network& network, const tl::Listener& listener) {
  std::int64_t whole = 0;
  for (std::int64_t count = 0; count < connections_per_batch; ++count) {
    const auto connected = network.connect("127.0.0.1", listener.address().port);
    const tl::Stream client = co_await connected;
    {
      const tl::Stream server = co_await listener.accept();
      client.send("ping");
      server.send(co_await server.read());
    }
    for (std::string reply = "?"; !reply.empty(); whole += reply == "ping" ? 1 : 0)
      reply = co_await client.read();
  }
  co_return whole;
}

void short_connections_tickloop(State& state) {
  Tickloop subject;
  tl::TcpNetwork network(subject.io);
  const tl::Listener listener = network.listen("127.0.0.1", 0);
  measure_cpu(state, connections_per_batch,
              [&] { return subject.loop.run_until(ping_anew(network, listener)); });
}

asio::awaitable<void> ping_anew_with_asio(asio::ip::tcp::acceptor& acceptor, std::int64_t& whole) {
  const asio::ip::tcp::endpoint address = acceptor.local_endpoint();
  std::array<char, message_size> room{};
  for (std::int64_t count = 0; count < connections_per_batch; ++count) {
    asio::ip::tcp::socket client(acceptor.get_executor());
    co_await client.async_connect(address, asio::use_awaitable);
    client.set_option(asio::ip::tcp::no_delay(true));
    {
      asio::ip::tcp::socket server = co_await acceptor.async_accept(asio::use_awaitable);
      co_await asio::async_write(client, asio::buffer("ping", 4), asio::use_awaitable);
      const std::size_t size =
          co_await server.async_read_some(asio::buffer(room), asio::use_awaitable);
      co_await asio::async_write(server, asio::buffer(room, size), asio::use_awaitable);
    }
    for (std::error_code end; !end;) {
      const std::size_t size = co_await client.async_read_some(
          asio::buffer(room), asio::redirect_error(asio::use_awaitable, end));
      whole += size == 4 ? 1 : 0;
    }
  }
}

void short_connections_asio(State& state) {
  Asio subject;
  asio::ip::tcp::acceptor acceptor(subject.context, {asio::ip::address_v4::loopback(), 0});
  measure_cpu(state, connections_per_batch, [&] {
    std::int64_t whole = 0;
    asio::co_spawn(subject.context, ping_anew_with_asio(acceptor, whole), asio::detached);
    subject.run();
    return whole;
  });
}

const bool tcp_added =
    add("asio_stream_echo/tickloop", [](State& state) { interop_tickloop(state, false); }) &&
    add("asio_stream_echo/asio", [](State& state) { interop_asio(state, false); }) &&
    add("readable_echo/tickloop", [](State& state) { interop_tickloop(state, true); }) &&
    add("readable_echo/asio", [](State& state) { interop_asio(state, true); }) &&
    add("short_connections/tickloop", short_connections_tickloop) &&
    add("short_connections/asio", short_connections_asio) &&
    add("tcp_echo/tickloop", echo_tickloop) && add("tcp_echo/libuv", echo_peer<UvEcho>) &&
    add("tcp_echo/asio", echo_peer<AsioEcho>);

}  // namespace
}  // namespace bench
