// The CPU for each mebibyte that goes from a socket or a file to a socket. The other ends are in
// other processes. "plain" reads and writes 64 KiB at a time, as a program on libuv or Asio does.
#include <sys/sendfile.h>

#include "base/descriptor.hpp"
#include "lab/scratch_file.hpp"
#include "micro/client.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

using tl::detail::Descriptor;

constexpr std::int64_t mebibytes = 64;
constexpr std::int64_t bulk_bytes = mebibytes << 20;

/// What a subject moves `bulk_bytes` between, again and again. Each call returns its count.
struct Route {
  bool is_from_file;
  Descriptor from;
  Descriptor to;
  std::filesystem::path path;
};

struct TickloopMover : Tickloop {
  explicit TickloopMover(Route& route) : to(tl::TcpNetwork(io).adopt(route.to.release())) {
    if (route.is_from_file) {
      file = loop.run_until(io.open(route.path));
    } else {
      from = tl::TcpNetwork(io).adopt(route.from.release());
    }
  }
  ~TickloopMover() {
    to.reset();
    if (!file) from.reset();
  }

  std::int64_t move() {
    return static_cast<std::int64_t>(loop.run_until(
        file ? tl::send_file(*file, to) : tl::copy(from, to, {.bytes = bulk_bytes, .end = false})));
  }

  std::optional<tl::File> file;
  tl::Stream from;
  tl::Stream to;
};

struct PlainMover {
  std::int64_t move() {
    std::int64_t done = 0;
    for (ssize_t got = 1; done < bulk_bytes && got > 0; done += got) {
      const auto most = std::min(room.size(), static_cast<std::size_t>(bulk_bytes - done));
      got = route.is_from_file ? pread(route.from.get(), room.data(), most, done)
                               : read(route.from.get(), room.data(), most);
      if (got > 0) got = write(route.to.get(), room.data(), static_cast<std::size_t>(got));
    }
    return done;
  }

  Route& route;
  std::array<char, 65'536> room{};
};

/// Bare, blocking `sendfile` or `splice`.
struct KernelMover {
  explicit KernelMover(Route& ends) : route(ends) {
    std::array<int, 2> made{};
    if (pipe(made.data()) == 0) fcntl(made[0], F_SETPIPE_SZ, 1 << 20);
    pipe_ends = {Descriptor(made[0]), Descriptor(made[1])};
  }

  std::int64_t move() {
    std::int64_t done = 0;
    for (ssize_t got = 1; done < bulk_bytes && got > 0; done += got) {
      const auto left = static_cast<std::size_t>(bulk_bytes - done);
      if (off_t offset = done; route.is_from_file) {
        got = sendfile(route.to.get(), route.from.get(), &offset, left);
      } else {
        splice(route.from.get(), nullptr, pipe_ends[1].get(), nullptr, left, 0);
        got = splice(pipe_ends[0].get(), nullptr, route.to.get(), nullptr, left, 0);
      }
    }
    return done;
  }

  Route& route;
  std::array<Descriptor, 2> pipe_ends;
};

template <class Mover>
void move_in_bulk(State& state, bool is_from_file) {
  const tl::lab::ScratchFile file(std::string(is_from_file ? bulk_bytes : 0, 'x'));
  auto [source, from] = connected_sockets();
  auto [to, sink] = connected_sockets();
  std::vector<char> room(1 << 20);
  const ClientProcess peers([&, writing = source.get(), reading = sink.get()] {
    const std::jthread writer([&] {
      while (!is_from_file && send(writing, room.data(), 1 << 18, MSG_NOSIGNAL) > 0) {
      }
    });
    while (recv(reading, room.data(), room.size(), MSG_TRUNC) > 0) {
    }
  });
  if (is_from_file) from = Descriptor(open(file.path().c_str(), O_RDONLY));
  Route route{is_from_file, std::move(from), std::move(to), file.path()};
  Mover mover{route};
  measure_cpu(state, 4 * mebibytes,
              [&] { return (mover.move() + mover.move() + mover.move() + mover.move()) >> 20; });
}

bool add_bulk(const std::string& name, bool is_from_file) {
  return add(name + "/tickloop",
             [=](State& state) { move_in_bulk<TickloopMover>(state, is_from_file); }) &&
         add(name + "/plain",
             [=](State& state) { move_in_bulk<PlainMover>(state, is_from_file); }) &&
         add(name + "/floor",
             [=](State& state) { move_in_bulk<KernelMover>(state, is_from_file); });
}

const bool bulk_added = add_bulk("bulk_proxy", false) && add_bulk("bulk_file", true);

}  // namespace
}  // namespace bench
