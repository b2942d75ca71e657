#include "pipes/pipe.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace tickloop::detail {

Pipe::Pipe(Medium medium, std::string name, IoCore* io, Site site)
    : medium_(medium), name_(std::move(name)) {
  set_site(site);
  if (io != nullptr) io->dependents.push_back(*this);
}

Pipe::~Pipe() {
  close();
  IoDependent::try_unlink();
}

void Pipe::adopt(Descriptor descriptor, Sharing sharing) {
  poll(std::move(descriptor), site());
  sharing_ = sharing;
  is_terminal_ = medium_ != Medium::child && isatty(descriptor_.get()) != 0;
  // A named pipe that has had no writer yet reads as end of file, but does not poll as readable.
  readable_ = medium_ != Medium::file && medium_ != Medium::child;
}

void Pipe::borrow(int number) {
  if (Descriptor own = open_again(number); own.valid()) return adopt(std::move(own));
  Descriptor copy(fcntl(number, F_DUPFD_CLOEXEC, 3));
  if (!copy.valid()) throw os_error(errno, name_);
  adopt(std::move(copy), sharing_of(number));
}

// Unregisters first, since another descriptor for the same pipe would keep it in the epoll set.
void Pipe::close() noexcept {
  stop_watching_open_descriptor();
  descriptor_ = {};
}

Transfer Pipe::receive(std::span<char> room) {
  if (io_is_gone_) return {.error = ECANCELED};
  if (const int error = ensure_open(); error != 0) return {.error = error};
  const auto read = [&] { return read_some(descriptor_.get(), sharing_, room); };
  Transfer got = transfer(read);
  // A pseudo-terminal returns EIO once its other side is closed, at first while bytes are still in
  // flight. So read once more.
  if (got.error == EIO && is_terminal_) got = transfer(read);
  if (got.error == EIO && is_terminal_) return {};
  if (got.error == EAGAIN) readable_ = hung_up_ = false;
  return got;
}

Transfer Pipe::send(std::span<const std::string_view> pieces) {
  if (const int error = ensure_open(); error != 0) return {.error = error};
  std::array<iovec, most_pieces> parts;
  std::ranges::transform(pieces, parts.begin(), to_iovec);
  const Transfer sent = transfer(
      [&] { return write_some(descriptor_.get(), sharing_, {parts.data(), pieces.size()}); });
  // A pseudo-terminal whose other side has closed stays full, and raises an event after each write.
  pollfd watched{descriptor_.get(), 0, 0};
  const bool is_orphaned = sent.error == EAGAIN && is_terminal_ && ::poll(&watched, 1, 0) == 1;
  return is_orphaned ? Transfer{.error = EPIPE} : sent;
}

int Pipe::end() {
  if (const int error = ensure_open(); error != 0) return error;
  if (sharing_ == Sharing::socket)
    return shutdown(descriptor_.get(), SHUT_WR) == 0 || errno == ENOTCONN ? 0 : errno;
  // A terminal has no half-close, and stays open for reading.
  if (!is_terminal_) close();
  return 0;
}

bool Pipe::has_peer_ended() {
  const int error = ensure_open();
  return io_is_gone_ || hung_up_ || saw_error_ || (error != 0 && error != EAGAIN);
}

std::size_t Pipe::undelivered() const noexcept {
  int count = 0;
  if (sharing_ == Sharing::socket || is_terminal_ || medium_ == Medium::child ||
      medium_ == Medium::file)
    ioctl(descriptor_.get(), sharing_ == Sharing::socket || is_terminal_ ? SIOCOUTQ : FIONREAD,
          &count);
  return static_cast<std::size_t>(std::max(count, 0));
}

bool can_be_polled(int descriptor) noexcept {
  const Descriptor poller(epoll_create1(EPOLL_CLOEXEC));
  epoll_event event{};
  return epoll_ctl(poller.get(), EPOLL_CTL_ADD, descriptor, &event) == 0 || errno != EPERM;
}

}  // namespace tickloop::detail
