#include "files/file_job.hpp"

#include <algorithm>

namespace tickloop::detail {

std::string describe_file_operation(std::string_view operation, const std::filesystem::path& path) {
  std::string text = std::string(operation) + " \"" + path.native() + '"';
  std::ranges::replace(text, '\0', '?');
  return text;
}

std::system_error too_large(const std::string& what, std::size_t max_bytes) {
  return os_error(EFBIG, what + " exceeds the limit of " + std::to_string(max_bytes) +
                             " bytes (ReadOptions::max_bytes)");
}

int path_error(const std::filesystem::path& path) noexcept {
  if (path.empty()) return ENOENT;
  // The system would cut such a path short, and so name another file.
  return path.native().find('\0') != std::string::npos ? EINVAL : 0;
}

std::filesystem::file_type type_of(mode_t mode) noexcept {
  using enum std::filesystem::file_type;
  return S_ISREG(mode)    ? regular
         : S_ISDIR(mode)  ? directory
         : S_ISLNK(mode)  ? symlink
         : S_ISFIFO(mode) ? fifo
         : S_ISCHR(mode)  ? character
         : S_ISBLK(mode)  ? block
         : S_ISSOCK(mode) ? socket
                          : unknown;
}

std::filesystem::path whole_path_of(const std::filesystem::path& path) {
  std::error_code none;
  return path.is_relative() ? std::filesystem::current_path(none) / path : path;
}

FileInfo to_info(const struct stat& status) noexcept {
  const mode_t mode = status.st_mode;
  constexpr std::int64_t farthest_second = 9'000'000'000;
  const auto since_epoch = std::chrono::seconds(std::clamp<std::int64_t>(
                               status.st_mtim.tv_sec, -farthest_second, farthest_second)) +
                           Duration(status.st_mtim.tv_nsec);
  return {type_of(mode), static_cast<std::uint64_t>(status.st_size),
          std::chrono::system_clock::time_point(
              std::chrono::floor<std::chrono::system_clock::duration>(since_epoch)),
          static_cast<std::filesystem::perms>(mode & 07777)};
}

}  // namespace tickloop::detail
