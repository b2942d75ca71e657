// A file that is open for reading. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {
class IoCore;
struct OpenFile;
}  // namespace detail

struct FileInfo {
  std::filesystem::file_type type;
  std::uint64_t size;
  std::chrono::system_clock::time_point modified;
  std::filesystem::perms permissions;
};

/// Made by `Io::open`. Copies share it; it is closed when the last copy and the last read are gone.
///
/// A read takes `buffer` and hands it back as its result, so passing the last result in again
/// allocates nothing. More than 1 GiB at once rejects with `std::errc::file_too_large`.
class File {
 public:
  File() = default;
  File(std::shared_ptr<detail::IoCore> io, std::shared_ptr<const detail::OpenFile> file) noexcept
      : io_(std::move(io)), file_(std::move(file)) {}

  /// Gives `length` bytes from `offset` on, or fewer only at the end of the file.
  Promise<std::string> read_at(std::uint64_t offset, std::size_t length, std::string buffer = {},
                               const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// Gives the next bytes, at most `length`, or none at the end. It also works on a pipe. Reads
  /// that are out together follow each other. Only on a pipe or a device can a cancelled one lose
  /// bytes.
  Promise<std::string> read(std::size_t length, std::string buffer = {},
                            const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// As it was when the file was opened.
  [[nodiscard]] const FileInfo& info() const;

 private:
  std::shared_ptr<detail::IoCore> io_;
  std::shared_ptr<const detail::OpenFile> file_;
};

}  // namespace tickloop
