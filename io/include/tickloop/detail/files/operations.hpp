// Types that `FileSystem` passes to its implementations.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

using ChunkHandler = std::function<Promise<void>(std::shared_ptr<const std::string>)>;

enum class DirectoryChange : std::uint8_t {
  make_directory,
  make_directories,
  rename,
  remove,
  sync
};

}  // namespace tickloop::detail
