#include "base/non_blocking.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <mutex>

namespace tickloop::detail {
namespace {

bool is_ready(int number, short events) noexcept {
  pollfd watched{number, events, 0};
  const bool ready = uninterrupted([&] { return poll(&watched, 1, 0); }) > 0;
  errno = EAGAIN;
  return ready;
}

ssize_t write_parts(int number, Sharing sharing, std::span<const iovec> parts) noexcept {
  if (sharing == Sharing::none) return writev(number, parts.data(), static_cast<int>(parts.size()));
  if (sharing == Sharing::socket) {
    const msghdr message{.msg_iov = const_cast<iovec*>(parts.data()), .msg_iovlen = parts.size()};
    return sendmsg(number, &message, MSG_DONTWAIT);
  }
  if (!is_ready(number, POLLOUT)) return -1;
  if (sharing == Sharing::pipe)
    return write(number, parts[0].iov_base, std::min<std::size_t>(parts[0].iov_len, PIPE_BUF));
  static constinit std::mutex changing_flags;
  const std::scoped_lock lock(changing_flags);
  const int flags = fcntl(number, F_GETFL);
  fcntl(number, F_SETFL, flags | O_NONBLOCK);
  const ssize_t count = write_parts(number, Sharing::none, parts);
  fcntl(number, F_SETFL, flags);
  return count;
}

}  // namespace

Descriptor open_again(int number) noexcept {
  struct stat status{};
  unsigned terminal = 0;
  // Opening the master of a pseudo-terminal again would create another terminal.
  if (fstat(number, &status) != 0 ||
      (!S_ISFIFO(status.st_mode) &&
       (isatty(number) == 0 || ioctl(number, TIOCGPTN, &terminal) == 0)))
    return {};
  std::array<char, 32> path{};
  static_cast<void>(std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", number));
  const int flags = (fcntl(number, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  Descriptor again(open(path.data(), flags));
  // After `su`, the terminal is another user's, but a process may always open its controlling
  // terminal.
  if (!again.valid() && tcgetpgrp(number) >= 0) again = Descriptor(open("/dev/tty", flags));
  return again;
}

Sharing sharing_of(int number) noexcept {
  struct stat status{};
  fstat(number, &status);
  return S_ISSOCK(status.st_mode)  ? Sharing::socket
         : S_ISREG(status.st_mode) ? Sharing::none
         : isatty(number) != 0     ? Sharing::terminal
                                   : Sharing::pipe;
}

ssize_t read_some(int number, Sharing sharing, std::span<char> room) noexcept {
  if (sharing == Sharing::socket) return recv(number, room.data(), room.size(), MSG_DONTWAIT);
  return sharing == Sharing::none || is_ready(number, POLLIN)
             ? read(number, room.data(), room.size())
             : -1;
}

ssize_t write_some(int number, Sharing sharing, std::span<const iovec> parts) noexcept {
  const WriteSignalsBlocked blocked;
  const ssize_t count = write_parts(number, sharing, parts);
  if (count < 0) blocked.discard_signal_of(errno);
  return count;
}

WriteSignalsBlocked::WriteSignalsBlocked() noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

WriteSignalsBlocked::~WriteSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void WriteSignalsBlocked::discard_signal_of(int error) const noexcept {
  const int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
  if ((error != EPIPE && error != EFBIG) || sigismember(&before_, raised) == 1) return;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, raised);
  const timespec at_once{};
  sigtimedwait(&signals, nullptr, &at_once);
  errno = error;
}

void report_line(const std::function<std::string()>& text) noexcept try {
  std::string line = text();
  if (line.empty()) return;
  line = "tickloop: " + line + '\n';
  const Descriptor own = open_again(STDERR_FILENO);
  const iovec part{line.data(), line.size()};
  uninterrupted([&] {
    return own.valid() ? write_some(own.get(), Sharing::none, {&part, 1})
                       : write_some(STDERR_FILENO, sharing_of(STDERR_FILENO), {&part, 1});
  });
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): there is nobody else to tell
}

}  // namespace tickloop::detail
