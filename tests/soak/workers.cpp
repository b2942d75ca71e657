#include "workers.hpp"

#include <csignal>

namespace soak {
namespace {

std::string random_bytes(tl::Loop& loop) {
  std::string bytes(1 + loop.random().below(loop.random().chance(0.1) ? 300'000 : 3000), 'a');
  bytes[loop.random().below(bytes.size())] = 'b';
  return bytes;
}

tl::Promise<void> keep_timing(World world, std::stop_token stop) {
  tl::Loop& loop = world.loop;
  while (true) {
    const tl::TimePoint due = loop.now() + loop.random().below(500) * 1us;
    const tl::TimerId doomed = loop.at(due, [] { require(false, "a cleared timer ran"); });
    require(loop.clear(doomed), "a timer was lost");
    co_await tl::sleep_until(due, stop);
    require(loop.now() >= due, "a timer ran early");
    co_await tl::set_timeout(0ms, stop);
    co_await tl::scheduler_yield(stop);
    const tl::TaskOptions soon{.delay = 0.1ms};
    const auto posted = tl::post_task([] {}, soon, stop);
    co_await posted;
  }
}

tl::Promise<void> keep_reading(World world, std::stop_token stop) {
  tl::Loop& loop = world.loop;
  tl::Io& io = world.io;
  const tl::File program = co_await io.open("/proc/self/exe", stop);
  for (std::uint64_t count = 0;; ++count) {
    const std::string magic = co_await program.read_at(1, 3, {}, stop);
    require(magic == "ELF", "a read was wrong");
    const std::uint64_t next = co_await io.offload([count] { return count + 1; }, stop);
    require(next == count + 1, "a job's result was wrong");
    const auto read = [&io](const std::stop_token& inner) {
      return io.read_file("/proc/self/comm", inner);
    };
    co_await tl::with_timeout(read, loop.random().below(100) * 1us).catch_error([] {});
  }
}

tl::Promise<void> keep_writing_files(World world, std::stop_token stop) {
  tl::FileSystem& files = world.io.files();
  const std::filesystem::path path = world.folder / "file";
  while (true) {
    const std::string bytes = random_bytes(world.loop);
    const auto written = files.write_file(world.folder / "new", bytes, {.durable = false}, stop);
    co_await written;
    co_await files.rename(world.folder / "new", path, stop);
    const auto opened = files.open(path, {.append = true}, stop);
    const tl::File file = co_await opened;
    co_await file.append(bytes, stop);
    if (world.loop.random().chance(0.1)) co_await file.sync(stop);
    const std::string read = co_await files.read_file(path, stop);
    require(read == bytes + bytes, "a file's bytes were wrong");
    const tl::AsyncGenerator<tl::DirectoryEntry> names = files.list(world.folder);
    const std::optional<tl::DirectoryEntry> first = co_await names.next(stop);
    require(first.has_value(), "a folder's list was empty");
    const auto blocked = world.io.blocking([] {}, stop);
    co_await blocked;
  }
}

/// Half of the reads lose a race first, which must cost no byte.
tl::Promise<void> exchange_bytes(tl::Loop& loop, tl::Stream near, tl::Stream far,
                                 std::stop_token stop) {
  // This leaves no port in TIME_WAIT.
  const tl::detail::OnExit cut([&] { near.reset(), far.reset(); });
  for (int count = 0; count < 20; ++count) {
    const std::string sent = random_bytes(loop);
    near.send(sent);
    if (count % 2 == 0)
      std::ignore = tl::race(tl::Promise<std::string>::resolve(""), far.read(stop));
    const std::string got = co_await far.read_exactly(sent.size(), stop);
    require(got == sent, "a stream's bytes were wrong");
    co_await near.drain(stop);
  }
}

tl::Promise<void> keep_talking(World world, std::stop_token stop) {
  tl::TcpNetwork network(world.io);
  while (true) {
    const bool is_unix = world.loop.random().chance(0.5);
    const std::string path = world.folder / ("socket" + std::to_string(world.loop.random().next()));
    const tl::Listener listener =
        is_unix ? network.listen_unix(path) : network.listen("127.0.0.1", 0);
    const auto connected = is_unix ? network.connect_unix(path, stop)
                                   : network.connect("127.0.0.1", listener.address().port, stop);
    tl::Stream near = co_await connected;
    tl::Stream far = co_await listener.accept(stop);
    far = network.adopt(far.release());
#ifdef CERTIFICATES
    if (world.loop.random().chance(0.5)) {
      static const tl::TlsContext context({.certificates = {{CERTIFICATES "server.pem"}},
                                           .ca_file = CERTIFICATES "ca.pem",
                                           .handshake_timeout = 10min});
      const auto secured = tl::all(tl::tls_connect(near, "localhost", context, stop),
                                   tl::tls_accept(far, context, stop));
      std::tie(near, far) = co_await secured;
    }
#endif
    co_await exchange_bytes(world.loop, near, far, stop);
  }
}

tl::Promise<void> keep_sending_datagrams(World world, std::stop_token stop) {
  const tl::DatagramSocket socket = tl::TcpNetwork(world.io).bind_datagram("127.0.0.1", 0);
  for (int count = 0;; ++count) {
    const auto sent = socket.send_to(std::to_string(count), socket.local(), stop);
    co_await sent;
    const tl::Datagram got = co_await socket.receive(stop);
    require(got.bytes == std::to_string(count), "a datagram was wrong");
    co_await tl::sleep_for(100us, stop);
  }
}

tl::AsyncGenerator<int> count_up(tl::Semaphore semaphore) {
  for (int next = 0;; ++next) {
    const tl::Permit permit = co_await semaphore.acquire();
    co_yield next;
  }
}

tl::Promise<void> keep_cooperating(World world, std::stop_token stop) {
  const tl::Channel<int> channel(world.loop.random().below(3));
  const tl::AsyncGenerator<int> numbers = count_up(tl::Semaphore(1));
  for (int count = 0;; ++count) {
    const std::optional<int> number = co_await numbers.next(stop);
    const auto passed =
        tl::all(count % 2 == 0 ? channel.send(*number, stop) : channel.remote().send(*number, stop),
                channel.receive(stop));
    const auto outcome = co_await passed;
    require(std::get<1>(outcome) == count, "an item was lost or doubled");
    co_await tl::sleep_for(50us, stop);
  }
}

tl::Promise<void> keep_running_programs(World world, std::stop_token stop) {
  const tl::Signals signals(world.io, {SIGURG});
  const std::vector<std::string> command{"cat"};
  const tl::ProcessOptions pipes{.input = tl::Stdio::pipe, .output = tl::Stdio::pipe};
  while (true) {
    co_await tl::sleep_for(5ms, stop);
    kill(getpid(), SIGURG);
    co_await signals.next(stop);
    const tl::Process child = co_await tl::start_process(world.io, command, pipes, stop);
    child.input().send("line\n");
    const std::string line = co_await child.output().read_until("\n", 10, stop);
    require(line == "line\n", "a pipe's bytes were wrong");
    co_await child.input().close(stop);
    const tl::ExitStatus status = co_await child.wait(stop);
    require(status.code == 0, "a child failed");
  }
}

tl::Promise<void> keep_crashing(World world, std::stop_token stop) {
  tl::SimulatedNetwork network(world.io, {.link = {.latency = tl::Latency::uniform(0us, 200us)}});
  const tl::HttpClient client = network.add_host("client").http_client();
  tl::Host& server = network.add_host("server");
  server.start([](tl::Host& host) {
    host.serve_http(80, [&host](const tl::HttpRequest& request) {
      return host.files()
          .write_file("file", request.body, {.durable = false})
          .then([body = request.body] { return tl::HttpReply{.body = body}; });
    });
  });
  while (true) {
    const tl::RequestOptions request{
        .method = "PUT", .body = random_bytes(world.loop).substr(0, 5000), .timeout = 10min};
    client.fetch("http://server/", request, stop).then([] {}, [] {});
    co_await tl::sleep_for(world.loop.random().below(1000) * 1us, stop);
    server.restart();
    const tl::Response response = co_await client.fetch("http://server/", request, stop);
    const std::string text = co_await response.text(tl::unlimited, stop);
    require(text == request.body, "a simulated body was wrong");
  }
}

#ifdef CERTIFICATES
tl::Promise<void> keep_fetching(World world, std::stop_token stop) {
  const tl::Listener listener = tl::TcpNetwork(world.io).listen("127.0.0.1", 0);
  const tl::HttpClient client(world.io, {.proxy = ""});
  while (true) {
    const std::string body = random_bytes(world.loop);
    const auto fetched = tl::settled(client.fetch("http://" + to_string(listener.address()), stop));
    const tl::Stream server = co_await listener.accept(stop);
    const tl::detail::OnExit cut([&] { server.reset(); });
    server.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: " +
                std::to_string(body.size()) + "\r\n\r\n" + body);
    const tl::Settled<tl::Response> response = co_await fetched;
    if (!response.value) std::rethrow_exception(response.reason);
    const std::string text = co_await response.value->text(tl::unlimited, stop);
    require(text == body, "a fetched body was wrong");
  }
}
#endif

}  // namespace

std::vector<Worker> workers() {
  std::vector<Worker> all{keep_timing,           keep_reading,           keep_writing_files,
                          keep_talking,          keep_sending_datagrams, keep_cooperating,
                          keep_running_programs, keep_crashing};
#ifdef CERTIFICATES
  all.push_back(keep_fetching);
#endif
  return all;
}

}  // namespace soak
