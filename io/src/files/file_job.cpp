#include "files/file_job.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

namespace tickloop::detail {

std::string describe_file_operation(std::string_view operation, const std::filesystem::path& path) {
  std::string text = std::string(operation) + " \"" + path.native() + '"';
  std::ranges::replace(text, '\0', '?');
  return text;
}

int path_error(const std::filesystem::path& path) noexcept {
  if (path.empty()) return ENOENT;
  // The system would cut such a path short, and so name another file.
  return path.native().find('\0') != std::string::npos ? EINVAL : 0;
}

FileInfo to_info(const struct stat& status) noexcept {
  using enum std::filesystem::file_type;
  const mode_t mode = status.st_mode;
  const auto type = S_ISREG(mode)    ? regular
                    : S_ISDIR(mode)  ? directory
                    : S_ISFIFO(mode) ? fifo
                    : S_ISCHR(mode)  ? character
                    : S_ISBLK(mode)  ? block
                    : S_ISSOCK(mode) ? socket
                                     : unknown;
  constexpr std::int64_t farthest_second = 9'000'000'000;
  const auto since_epoch = std::chrono::seconds(std::clamp<std::int64_t>(
                               status.st_mtim.tv_sec, -farthest_second, farthest_second)) +
                           Duration(status.st_mtim.tv_nsec);
  return {type, static_cast<std::uint64_t>(status.st_size),
          std::chrono::system_clock::time_point(since_epoch),
          static_cast<std::filesystem::perms>(mode & 07777)};
}

void Interruption::interrupt() noexcept {
  const std::scoped_lock lock(mutex_);
  interrupted_ = true;
  if (event_.valid()) eventfd_write(event_.get(), 1);
}

int Interruption::wait_for(int descriptor, short events) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (interrupted_) return ECANCELED;
    if (!event_.valid()) event_ = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!event_.valid()) return errno;
  }
  std::array<pollfd, 2> watched{{{descriptor, events, 0}, {event_.get(), POLLIN, 0}}};
  if (uninterrupted([&] { return poll(watched.data(), watched.size(), -1); }) < 0) return errno;
  return watched[1].revents != 0 ? ECANCELED : 0;
}

}  // namespace tickloop::detail
