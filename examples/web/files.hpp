// From the target of a request to a file.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace web {

/// The regular file that `target`, without its query, names inside `root`, or nothing. Symbolic
/// links are followed, but not out of `root`. It blocks.
std::optional<std::filesystem::path> find_file(const std::filesystem::path& root,
                                               std::string_view target);

const char* media_type_of(const std::filesystem::path& file);

}  // namespace web
