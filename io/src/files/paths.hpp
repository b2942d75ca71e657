// The errors of paths, the same for real and simulated files. Any thread.
#pragma once

#include <algorithm>
#include <array>

#include "base/descriptor.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

/// Returns `operation "path"`, the prefix of error messages.
inline std::string describe_file_operation(std::string_view operation,
                                           const std::filesystem::path& path) {
  std::string text = std::string(operation) + " \"" + path.native() + '"';
  std::ranges::replace(text, '\0', '?');
  return text;
}

inline std::system_error too_large(const std::string& what, std::size_t max_bytes) {
  return os_error(EFBIG, what + " exceeds the limit of " + std::to_string(max_bytes) +
                             " bytes (ReadOptions::max_bytes)");
}

/// The error number for a path that cannot name a file, or 0.
inline int path_error(const std::filesystem::path& path) noexcept {
  if (path.empty()) return ENOENT;
  // The kernel would truncate the path at a null byte, and so use another file.
  return path.native().find('\0') != std::string::npos ? EINVAL : 0;
}

inline const char* name_of(DirectoryChange change) {
  constexpr std::array names{"make_directory", "make_directory", "rename", "remove",
                             "sync_directory"};
  return names.at(static_cast<std::size_t>(change));
}

}  // namespace tickloop::detail
