// Copies a file's extended attributes, including its ACL. Any thread; may block.
#pragma once

#include <filesystem>
#include <string>

namespace tickloop::detail {

struct AttributeCopy {
  bool access_list = false;
  /// If not 0, why the attribute `failed` could not be copied.
  int error = 0;
  std::string failed;
};

/// Copies the attributes of `from` to the new file `to`, and removes an ACL that `to` only
/// inherited from its directory. Skips attributes that vouch for the old content, such as
/// capabilities.
AttributeCopy copy_attributes(const std::filesystem::path& from, int to);

}  // namespace tickloop::detail
