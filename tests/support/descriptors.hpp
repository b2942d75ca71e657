// Pipes and blocking sockets, for tests that play the peer themselves.
#pragma once

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "base/descriptor.hpp"
#include "support/fixtures.hpp"

using tl::detail::Descriptor;

/// Puts `replacement` in the place of a standard descriptor, or with -1 closes that, for as long as
/// it lives.
class Redirection {
 public:
  Redirection(int number, int replacement)
      : number_(number), saved_(fcntl(number, F_DUPFD_CLOEXEC, 3)) {
    static_cast<void>(std::fflush(nullptr));
    replacement < 0 ? close(number) : dup2(replacement, number);
  }
  ~Redirection() { dup2(saved_.get(), number_); }

 private:
  int number_;
  Descriptor saved_;
};

/// Two ends, of which the second is written to.
inline std::array<Descriptor, 2> make_ends(const std::string& kind) {
  std::array<int, 2> ends{};
  if (kind == "pipe") std::ignore = pipe(ends.data());
  if (kind == "socket") socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  if (kind.starts_with("terminal")) {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    unlockpt(ends[0]);
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);  // NOLINT(concurrency-mt-unsafe)
    if (kind == "terminal's master") std::swap(ends[0], ends[1]);
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

struct PipeEnds {
  PipeEnds() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

inline std::array<Descriptor, 2> socket_ends() {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Connects to a port on loopback.
inline Descriptor dial(std::uint16_t port) {
  Descriptor made(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_EQ(connect(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return made;
}

/// Blocks until the end. After an error, "<reset>" follows the bytes.
inline std::string read_to_end(const Descriptor& from) {
  std::string bytes;
  std::array<char, 65'536> room{};
  while (true) {
    const ssize_t count =
        tl::detail::uninterrupted([&] { return read(from.get(), room.data(), room.size()); });
    if (count <= 0) return bytes + (count < 0 ? "<reset>" : "");
    bytes.append(room.data(), static_cast<std::size_t>(count));
  }
}

/// The same on a thread, which begins after `pause`.
inline std::future<std::string> read_later(Descriptor from, tl::Duration pause = {}) {
  return std::async(std::launch::async, [from = std::move(from), pause] {
    std::this_thread::sleep_for(pause);
    return read_to_end(from);
  });
}

/// What `body` writes to the standard descriptor `number`, which is read only after `pause`.
inline std::string written_to(int number, const std::function<void()>& body,
                              tl::Duration pause = {}) {
  PipeEnds pipe;
  std::future<std::string> bytes = read_later(std::move(pipe.reader), pause);
  {
    const Redirection redirection(number, pipe.writer.get());
    pipe.writer = {};
    body();
  }
  return bytes.get();
}

inline long open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}
