// Changes to a file or a directory, as something to wait for. Loop thread only.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>

#include "tickloop/promise.hpp"

namespace tickloop {

namespace detail {
class PathWatchCore;
}

struct PathChange {
  enum class Kind : std::uint8_t {
    changed,  ///< It was created, replaced or written to, or its attributes changed.
    removed,  ///< Or renamed away.
    lost,     ///< There were too many changes to keep. Read the file, or list the directory, again.
  };

  Kind kind;
  /// The watched path as it was given. For an entry of a directory, that and the entry's name.
  std::filesystem::path path;

  friend bool operator==(const PathChange&, const PathChange&) = default;
};

/// Made by `FileSystem::watch_path`. Copies share it, and it ends when the last is destroyed.
class PathWatch {
 public:
  PathWatch() = default;

  /// Returns the oldest change, also one from before this call. Changes to one path that have not
  /// been returned yet are joined, and the last decides the kind. It keeps `run()` going. One that
  /// is cancelled, is dropped or loses a choice takes no change.
  [[nodiscard]] Promise<PathChange> next(const std::stop_token& stop = {},
                                         Site site = Site::current()) const;

 private:
  friend class detail::PathWatchCore;

  std::shared_ptr<detail::PathWatchCore> core_;
};

}  // namespace tickloop
