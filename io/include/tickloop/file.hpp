// An open file, real or simulated. Loop thread only.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "tickloop/promise.hpp"
#include "tickloop/stream.hpp"

namespace tickloop {

struct FileInfo {
  std::filesystem::file_type type;
  std::uint64_t size;
  std::chrono::system_clock::time_point modified;
  std::filesystem::perms permissions;
};

/// Returned by `FileSystem::open`. Copies share one open file, which is closed when the last copy
/// has been destroyed and the last operation has ended. Its operations take effect in the order of
/// the calls on its path. Once `write_file` or `rename` has replaced the file, changes reject with
/// `ESTALE`.
class File {
 public:
  File() = default;

  // A read fills `buffer` and returns it, so passing the previous result as `buffer` allocates
  // nothing. More than 1 GiB at once rejects with `std::errc::file_too_large`.

  /// Returns `length` bytes starting at `offset`, or fewer only at the end of the file.
  [[nodiscard]] Promise<std::string> read_at(std::uint64_t offset, std::size_t length,
                                             std::string buffer = {},
                                             const std::stop_token& stop = {},
                                             Site site = Site::current()) const;
  /// Returns the next bytes, at most `length`, or none at the end. It also works on a pipe.
  /// Concurrent reads return consecutive bytes. A read that is cancelled, is dropped or loses a
  /// choice consumes nothing.
  [[nodiscard]] Promise<std::string> read(std::size_t length, std::string buffer = {},
                                          const std::stop_token& stop = {},
                                          Site site = Site::current()) const;

  // Changes take effect in the order of the calls. If one fails, so do those that are queued behind
  // it, and the next `sync`. A stop request withdraws a change only if it has not begun. Changes
  // reject with `no_buffer_space` once 256 MiB are queued.

  /// Writes `bytes` at `offset`. Refused for a file that was opened with `append`.
  Promise<void> write_at(std::uint64_t offset, std::string bytes, const std::stop_token& stop = {},
                         Site site = Site::current()) const;
  /// Writes `bytes` at the end of the file. If it fails, as on a full disk, the file keeps no part
  /// of `bytes`.
  Promise<void> append(std::string bytes, const std::stop_token& stop = {},
                       Site site = Site::current()) const;
  /// Sets the size of the file.
  Promise<void> truncate(std::uint64_t size, const std::stop_token& stop = {},
                         Site site = Site::current()) const;
  /// Fulfils when every earlier change is on the disk. Syncs that wait together share one system
  /// call. Once the disk has failed a sync, every later sync fails too. A new file's name needs
  /// `sync_directory`.
  [[nodiscard]] Promise<void> sync(const std::stop_token& stop = {},
                                   Site site = Site::current()) const;

  /// Cancels pending `read`s, makes the queued changes, and closes the file. It rejects if closing
  /// fails, or a change or a `sync` that it waits for. It does not sync. A `read_at` or a
  /// `send_file` that was started earlier keeps the descriptor open until it has ended. Later calls
  /// reject with `bad_file_descriptor`. `stop` ends only the wait.
  Promise<void> close(const std::stop_token& stop = {}, Site site = Site::current()) const;

  /// For a pipe or a terminal, returns the stream that `read` and `append` use. Throws
  /// `std::logic_error` otherwise.
  [[nodiscard]] Stream stream() const;
  /// Returns the file's metadata from the time that it was opened.
  [[nodiscard]] const FileInfo& info() const;

 private:
  friend struct detail::Access;

  File(detail::Access /*key*/, std::shared_ptr<detail::FileCore> core) noexcept
      : core_(std::move(core)) {}
  [[nodiscard]] detail::FileCore& core() const;

  std::shared_ptr<detail::FileCore> core_;
};

struct FileRange {
  std::uint64_t offset = 0;
  /// By default, up to the size that the file had when it was opened, or that changes through this
  /// `File` have set since. A file that reports no size, as in /proc, is sent to its end.
  std::optional<std::uint64_t> length{};
};

/// Queues a part of `file` among the writes of `stream`, and returns the count once the connection
/// has accepted all of it. The file is read on the pool, a piece at a time. Like a `write`, it is
/// sent whole if it is cancelled after it has begun. If the file cannot be read, or ends too soon
/// (`std::errc::no_message_available`), this rejects and the stream is reset.
Promise<std::uint64_t> send_file(const File& file, const Stream& stream, FileRange range = {},
                                 const std::stop_token& stop = {}, Site site = Site::current());

}  // namespace tickloop
