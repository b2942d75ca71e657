#include "fetch/curl_socket.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>

namespace tickloop::detail {
namespace {

/// libcurl can close a socket without telling us, so `number` may by now be another thread's.
/// ThreadSanitizer would report an `fstat` of it as a race, though the descriptor is left
/// untouched.
ino_t inode_of(int number) noexcept {
  struct stat status{};
  return fstatat(number, "", &status, AT_EMPTY_PATH) == 0 && S_ISSOCK(status.st_mode)
             ? status.st_ino
             : 0;
}

}  // namespace

void CurlSocket::on_opened() noexcept {
  inode_ = inode_of(number_);
  has_ended = is_http2 = false;
}

// libcurl 7.88 closes a connecting socket before it notifies us, and by then the descriptor number
// may refer to another file.
bool CurlSocket::is_our_connection() const noexcept {
  return inode_ != 0 && inode_of(number_) == inode_;
}

void CurlSocket::want(std::uint32_t events, Site site) {
  stop_watching_open_descriptor();
  set_site(site);
  wanted_ = events;
  if (events == 0) give_number_back();
  if (is_held_) return;
  // libcurl may close a connecting socket without notice, so a socket that waits only to be
  // writable is watched through a duplicate.
  copy_ = Descriptor(events == EPOLLOUT ? fcntl(number_, F_DUPFD_CLOEXEC, 0) : -1);
  if (events != 0) start_watching(copy_.valid() ? copy_.get() : number_, events, site, false);
}

void CurlSocket::watch_if_idle(Site site) {
  if (wanted_ == 0 && !attached() && is_our_connection())
    start_watching(number_, is_http2 ? EPOLLRDHUP : EPOLLIN, site, false);
}

void CurlSocket::hold(const Descriptor& silent) noexcept {
  if (wanted_ == 0 || std::exchange(is_held_, true)) return;
  stop_watching_open_descriptor();
  copy_ = Descriptor(silent.valid() ? fcntl(number_, F_DUPFD_CLOEXEC, 0) : -1);
  if (copy_.valid()) dup3(silent.get(), number_, O_CLOEXEC);
}

void CurlSocket::give_number_back() noexcept {
  if (std::exchange(is_held_, false) && copy_.valid()) dup3(copy_.get(), number_, O_CLOEXEC);
}

void CurlSocket::resume() {
  if (!is_held_) return;
  give_number_back();
  want(wanted_, site());
}

std::size_t CurlSocket::undelivered() const noexcept {
  int count = 0;
  if (wanted_ != 0 && !is_held_) ioctl(number_, SIOCOUTQ, &count);
  return static_cast<std::size_t>(count);
}

// Drains the socket, since some libcurl versions treat a connection as alive if it has anything to
// read, even a `close_notify`.
void CurlSocket::end_idle_connection() noexcept {
  constexpr int most_reads = 256;
  has_ended = true;
  shutdown(number_, SHUT_RDWR);
  std::array<char, 65'536> scratch;
  for (int reads = 0;
       reads < most_reads && recv(number_, scratch.data(), scratch.size(), MSG_DONTWAIT) > 0;
       ++reads) {
  }
}

void CurlSocket::on_events(std::uint32_t events) {
  if (wanted_ == 0) {
    char byte = 0;
    if (!is_our_connection()) return;
    // The connection may have served a whole request since it was polled.
    return recv(number_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN
               ? rearm(EPOLLIN)
               : end_idle_connection();
  }
  const std::shared_ptr<CurlSocket> keep = shared_from_this();
  ++wake_ups;
  if ((events & (EPOLLHUP | EPOLLERR)) != 0) events = wanted_;
  act_(number_, ((events & EPOLLIN) != 0 ? CURL_CSELECT_IN : 0) |
                    ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
  if (wanted_ != 0) rearm(wanted_);
}

}  // namespace tickloop::detail
