// One loop's part of the web service.
#pragma once

#include <cstdint>
#include <filesystem>
#include <tickloop/tickloop.hpp>

namespace web {

struct Settings {
  std::uint16_t port = 0;
  std::filesystem::path root;
  /// Empty for plain HTTP.
  std::filesystem::path certificate;
};

/// Serves until a signal comes, and then lets the requests that are under way finish.
tickloop::Promise<void> serve(tickloop::CoreLoop& core, Settings settings);

}  // namespace web
