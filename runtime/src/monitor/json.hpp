// Text for JSON that we write. The library depends on oneTBB alone, so it has no JSON library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// `text` as a JSON string. A byte that is not part of valid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

/// With U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

struct NamedSite {
  std::string site;
  std::string label;
  Duration time{};
  std::uint64_t calls = 0;
};

/// The 100 that took most time. Places that would be written alike are summed.
std::vector<NamedSite> named_sites(const Snapshot& snapshot);

}  // namespace tickloop::detail
