// A file's extended attributes, among which is its access list. Any thread; it may block.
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

/// Gives the new file `to` the attributes of `from`, and takes away an access list that it has only
/// inherited from its directory. It leaves out those that vouch for the old content.
AttributeCopy copy_attributes(const std::filesystem::path& from, int to);

}  // namespace tickloop::detail
