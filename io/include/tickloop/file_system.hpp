// Files and directories, the same on a real disk and on a simulated one. Loop thread only.
//
// Every operation keeps the loop alive, and fails by rejecting with a `std::system_error` that
// names the operation and its path. Operations on one path take effect in the order of the calls. A
// relative path starts from the working directory at the call.
#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "tickloop/async_generator.hpp"
#include "tickloop/detail/files/operations.hpp"
#include "tickloop/file.hpp"
#include "tickloop/path_watch.hpp"
#include "tickloop/source.hpp"

namespace tickloop {

struct ReadOptions {
  /// A longer file rejects with `std::errc::file_too_large`.
  std::size_t max_bytes = std::size_t{256} << 20;
  /// The read's priority among the jobs that wait for a thread. A read never overtakes earlier
  /// changes to the same path.
  Priority priority = Priority::user_visible;
};

struct ChunkOptions {
  std::size_t chunk_bytes = 65'536;
};

/// With none of these, the file is opened for reading.
struct OpenOptions {
  bool write = false;
  /// Like `write`, but every write goes to the end, even if other programs append too.
  bool append = false;
  bool create = false;
  /// Like `create`, but fails with `file_exists` if the file exists.
  bool exclusive = false;
  bool truncate = false;
  /// The priority of the open and of the `File`'s reads; see `ReadOptions`.
  Priority priority = Priority::user_visible;

  /// Returns true if these options open the file for writing.
  [[nodiscard]] bool writes() const noexcept {
    return write || append || create || exclusive || truncate;
  }
};

struct WriteOptions {
  /// If false, nothing is synced. Readers still find the old content or the new, but a power
  /// failure may leave the file empty.
  bool durable = true;
};

struct DirectoryOptions {
  /// Also creates missing parent directories, and succeeds if the directory exists.
  bool parents = false;
};

struct DirectoryEntry {
  std::string name;
  /// Of the entry itself: a link is not followed.
  std::filesystem::file_type type;
};

/// The interface of `Io` and of a simulated host's disk.
class FileSystem {
 public:
  using Path = std::filesystem::path;

  /// Reads a whole file, or a pipe to its end.
  [[nodiscard]] Promise<std::string> read_file(Path path, ReadOptions options = {},
                                               const std::stop_token& stop = {},
                                               Site site = Site::current()) {
    return start_read(std::move(path), options, stop, site);
  }
  /// The same, with default options.
  [[nodiscard]] Promise<std::string> read_file(Path path, std::same_as<std::stop_token> auto stop,
                                               Site site = Site::current()) {
    return start_read(std::move(path), {}, stop, site);
  }

  /// Reads a file or a pipe of any size through one buffer. `on_chunk` takes a `std::string_view`;
  /// if it returns a promise, the view lasts until that has settled. The next chunk waits for that
  /// promise, and so does a cancellation. A file is read up to the size that it has when it is
  /// opened.
  template <class F>
  PromiseFrom<void, F> read_chunks(std::filesystem::path path, F&& on_chunk,
                                   ChunkOptions options = {}, const std::stop_token& stop = {},
                                   Site site = Site::current()) {
    check_usable();
    auto handle = [site, shared = std::make_shared<std::decay_t<F>>(std::forward<F>(on_chunk))](
                      std::shared_ptr<const std::string> chunk) -> Promise<void> {
      // The promise may be another scope's, and outlive the read.
      auto call = [shared, chunk = std::move(chunk)] {
        return (*shared)(std::string_view(*chunk));
      };
      const auto handled = spawn(call, site);
      if (!handled.settled())
        (new detail::CallableKeeper<decltype(call)>(site, std::move(call)))
            ->keep_until_settled(detail::Access::state(handled), detail::loop_owner(), 0);
      return handled.then([] {}, site);
    };
    return start_chunks(std::move(path), std::move(handle), options.chunk_bytes, stop, site);
  }

  /// Opens a file, by default for reading.
  [[nodiscard]] Promise<File> open(Path path, OpenOptions options = {},
                                   const std::stop_token& stop = {}, Site site = Site::current()) {
    return start_open(std::move(path), options, stop, site);
  }
  /// The same, with default options.
  [[nodiscard]] Promise<File> open(Path path, std::same_as<std::stop_token> auto stop,
                                   Site site = Site::current()) {
    return start_open(std::move(path), {}, stop, site);
  }

  /// Replaces the file atomically: after a failure it has its old content. It follows
  /// symbolic links, and keeps permissions, access lists and extended attributes. A cancelled write
  /// leaves the old content or the new. A target that cannot be replaced is written in place: a
  /// device, a pipe, a kernel setting, a mount point, or an open descriptor such as /dev/stdout.
  Promise<void> write_file(Path path, std::string bytes, WriteOptions options = {},
                           const std::stop_token& stop = {}, Site site = Site::current()) {
    return start_write(std::move(path), std::move(bytes), options, stop, site);
  }
  /// The same, with default options.
  Promise<void> write_file(Path path, std::string bytes, std::same_as<std::stop_token> auto stop,
                           Site site = Site::current()) {
    return start_write(std::move(path), std::move(bytes), {}, stop, site);
  }

  /// Returns a file's metadata. Follows symbolic links.
  [[nodiscard]] Promise<FileInfo> stat(Path path, const std::stop_token& stop = {},
                                       Site site = Site::current()) {
    return start_stat(std::move(path), stop, site);
  }

  /// Yields a directory's entries except "." and "..", in no particular order, holding a few
  /// hundred at a time. The directory is opened by the first `next`.
  AsyncGenerator<DirectoryEntry> list(Path path, Site site = Site::current()) {
    return start_list(std::move(path), site);
  }

  /// Reports later changes to a file, or to a directory and its entries. It is not recursive.
  /// It follows the path and not the file: the path need not exist yet, and any part of it may be
  /// replaced, symbolic links too. Throws `std::system_error` if it cannot be watched.
  [[nodiscard]] PathWatch watch_path(Path path, Site site = Site::current()) {
    return start_watch(std::move(path), site);
  }

  // A change to a directory survives a power failure only after `sync_directory`. A change that is
  // cancelled may have taken effect.

  /// Creates a directory.
  Promise<void> make_directory(Path path, DirectoryOptions options = {},
                               const std::stop_token& stop = {}, Site site = Site::current()) {
    return start_change(options.parents ? Change::make_directories : Change::make_directory,
                        std::move(path), {}, stop, site);
  }
  /// Renames `from`, and replaces `to` atomically.
  Promise<void> rename(Path from, Path to, const std::stop_token& stop = {},
                       Site site = Site::current()) {
    return start_change(Change::rename, std::move(from), std::move(to), stop, site);
  }
  /// Removes a file, a link or an empty directory.
  Promise<void> remove(Path path, const std::stop_token& stop = {}, Site site = Site::current()) {
    return start_change(Change::remove, std::move(path), {}, stop, site);
  }
  /// Makes the directory's changes durable. It covers the changes whose promises have fulfilled.
  [[nodiscard]] Promise<void> sync_directory(Path path, const std::stop_token& stop = {},
                                             Site site = Site::current()) {
    return start_change(Change::sync, std::move(path), {}, stop, site);
  }

 protected:
  using Change = detail::DirectoryChange;

  ~FileSystem() = default;

 private:
  virtual Promise<std::string> start_read(Path path, ReadOptions options,
                                          const std::stop_token& stop, Site site) = 0;
  virtual Promise<void> start_chunks(Path path, detail::ChunkHandler on_chunk,
                                     std::size_t chunk_bytes, const std::stop_token& stop,
                                     Site site) = 0;
  virtual Promise<File> start_open(Path path, OpenOptions options, const std::stop_token& stop,
                                   Site site) = 0;
  virtual Promise<void> start_write(Path path, std::string bytes, WriteOptions options,
                                    const std::stop_token& stop, Site site) = 0;
  virtual Promise<FileInfo> start_stat(Path path, const std::stop_token& stop, Site site) = 0;
  /// `to` is only for a rename.
  virtual Promise<void> start_change(Change change, Path path, Path to, const std::stop_token& stop,
                                     Site site) = 0;
  virtual AsyncGenerator<DirectoryEntry> start_list(Path path, Site site) = 0;
  virtual PathWatch start_watch(Path path, Site site) = 0;
  virtual void check_usable() const = 0;
};

}  // namespace tickloop
