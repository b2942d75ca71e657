// Waiting for changes to a file or a directory. Loop thread only.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>

#include "tickloop/detail/pool/forward.hpp"
#include "tickloop/promise.hpp"

namespace tickloop {

struct PathChange {
  enum class Kind : std::uint8_t {
    changed,  ///< The path was created, replaced or written to, or its attributes changed.
    removed,  ///< The path was removed, or renamed to something else.
    lost,     ///< There were too many changes to keep. Read the file, or list the directory, again.
  };

  Kind kind;
  /// The watched path as it was given. For an entry of a directory, that path plus the entry's
  /// name.
  std::filesystem::path path;

  friend bool operator==(const PathChange&, const PathChange&) = default;
};

/// Returned by `FileSystem::watch_path`. Copies share one watch, which ends when the last copy is
/// destroyed.
class PathWatch {
 public:
  PathWatch() = default;

  /// Returns the oldest change, which may have happened before this call. Changes to one path that
  /// have not been returned yet are merged, and the last decides the kind. A pending `next` keeps
  /// the loop alive. If it is cancelled, is dropped or loses a choice, it consumes no change.
  [[nodiscard]] Promise<PathChange> next(const std::stop_token& stop = {},
                                         Site site = Site::current()) const;

  /// Ends the watch. Pending and later `next`s are cancelled.
  void close() const;

 private:
  friend class detail::PathWatchCore;

  [[nodiscard]] detail::PathWatchCore& core() const;

  std::shared_ptr<detail::PathWatchCore> core_;
};

}  // namespace tickloop
