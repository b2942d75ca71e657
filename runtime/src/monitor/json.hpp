// Helpers for writing JSON. The library depends on oneTBB alone, so it has no JSON library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tickloop/monitor.hpp"

namespace tickloop::detail {

/// `text` as a JSON string. A byte that is not part of valid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

/// Returns `text` with U+FFFD in place of each byte that is not valid UTF-8.
std::string valid_utf8(std::string_view text);

struct NamedSite {
  std::string site;
  std::string label;
  Duration time{};
  std::uint64_t calls = 0;
};

/// Returns the 100 sites that took most time. Entries with the same site text and label are summed.
std::vector<NamedSite> named_sites(const Snapshot& snapshot);

}  // namespace tickloop::detail
